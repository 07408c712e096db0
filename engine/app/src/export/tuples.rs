//! A file of JSON Lines as a table.
//!
//! Its columns and their types are guessed from its start. Only if a later line proves that wrong is all of it read for
//! them, and the table written again.

use super::blocks::{self, Block, Push, Size};
use super::value::Fit;
use super::{Cell, Format, Kind, Table};
use anyhow::{Result, anyhow, ensure};
use eyewall_api::Timestamp;
use eyewall_spouts::{members, unquoted};
use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::path::Path;

/// Further fields go together into a last column, so that tuples with ever new names cannot fill the memory.
const MOST_COLUMNS: usize = 1_000;
const REST: &str = "other fields";
const GUESSED_FROM_BYTES: u64 = 1 << 20;

#[derive(Clone)]
struct Column {
    name: String,
    fit: Fit,
    /// Whether it has had a value that is not null, whether all were text, and whether all were times as we write them.
    any: bool,
    texts: bool,
    times: bool,
}

impl Column {
    fn admit(&mut self, json: &str, format: Format) {
        (self.any, self.texts) = (true, self.texts && json.starts_with('"'));
        // CSV tells only text from the rest.
        if format == Format::Parquet {
            self.times = self.times && is_time(json);
            self.fit.admit(json);
        } else {
            self.times = false;
        }
    }

    fn absorb(&mut self, other: &Self) {
        (self.any, self.texts, self.times) =
            (self.any || other.any, self.texts && other.texts, self.times && other.times);
        self.fit.narrow(&other.fit);
    }

    fn kind(&self) -> Kind {
        match self {
            Self { any: true, times: true, .. } => Kind::Time,
            Self { texts: true, .. } => Kind::Text,
            _ => self.fit.kind(),
        }
    }
}

fn is_time(json: &str) -> bool {
    let text = json.strip_prefix('"').and_then(|text| text.strip_suffix('"')).filter(|text| text.ends_with('Z'));
    text.is_some_and(|text| text.parse().is_ok_and(|time: Timestamp| time.to_string() == text))
}

/// In the order in which they first appear.
#[derive(Default)]
struct Columns {
    all: Vec<Column>,
    by_name: HashMap<String, usize>,
    /// Whether there are further fields.
    more: bool,
}

impl Columns {
    fn find(&self, name: &str, likely: usize) -> Option<usize> {
        self.all.get(likely).filter(|it| it.name == name).map(|_| likely).or_else(|| self.by_name.get(name).copied())
    }

    fn add(&mut self, column: Column) -> usize {
        self.by_name.insert(column.name.clone(), self.all.len());
        self.all.push(column);
        self.all.len() - 1
    }

    fn of(block: &Block<()>, format: Format) -> Result<Self> {
        let mut columns = Self::default();
        for (line, ()) in block.rows() {
            let mut next = 0;
            each_member(line, |name, json| {
                let new = || Column { name: name.into(), fit: Fit::new(), any: false, texts: true, times: true };
                let index = columns.find(name, next).unwrap_or_else(|| columns.add(new()));
                next = index + 1;
                if json != "null" {
                    columns.all[index].admit(json, format);
                }
            })?;
        }
        Ok(columns)
    }

    /// Those of the lines that begin within so many bytes.
    fn within(path: &Path, bytes: u64, format: Format) -> Result<Self> {
        let mut columns = Self::default();
        let gather = |found: Self| {
            for column in found.all {
                match columns.find(&column.name, 0) {
                    Some(index) => columns.all[index].absorb(&column),
                    None if columns.all.len() < MOST_COLUMNS => _ = columns.add(column),
                    None => columns.more = true,
                }
            }
            Ok(())
        };
        blocks::map(Size::SMALL, |push| each_line(path, bytes, push), |block| Self::of(block, format), gather)?;
        Ok(columns)
    }

    /// Fails if the file has a field or a value that they do not provide for.
    fn write(&self, path: &Path, format: Format, out: &mut File) -> Result<()> {
        let rest = (self.more || self.all.is_empty()).then_some((REST, Kind::Json));
        let kinds: Vec<_> = self.all.iter().map(|column| (column.name.as_str(), column.kind())).chain(rest).collect();
        let read = |push: Push<()>| each_line(path, u64::MAX, push);
        format.write(&kinds, read, |block, table| self.fill(&kinds, format, block, table), out)
    }

    fn fill(&self, kinds: &[(&str, Kind)], format: Format, block: &Block<()>, table: &mut dyn Table) -> Result<()> {
        let (mut cells, mut seen): (Vec<Option<Cow<str>>>, _) = (vec![None; kinds.len()], self.all.clone());
        for (line, ()) in block.rows() {
            let (mut others, mut next) = (Vec::new(), 0);
            cells.fill(None);
            each_member(line, |name, json| match self.find(name, next) {
                Some(index) if json == "null" => next = index + 1,
                Some(index) => {
                    seen[index].admit(json, format);
                    let text = if seen[index].texts { unquoted(json) } else { json.into() };
                    (cells[index], next) = (Some(text), index + 1);
                }
                None => others.push(format!("{}:{json}", serde_json::json!(name))),
            })?;
            if !others.is_empty() {
                ensure!(self.more, "a field has no column");
                cells[self.all.len()] = Some(format!("{{{}}}", others.join(",")).into());
            }
            table.row(&mut cells.iter().zip(kinds).map(|(cell, (_, kind))| match (cell, kind) {
                (None, _) => Cell::Null,
                (Some(text), Kind::Text) => Cell::Text(text),
                (Some(text), Kind::Time) => text.parse().map_or(Cell::Null, Cell::Time),
                (Some(json), _) => Cell::Json(json),
            }))?;
        }
        ensure!(seen.iter().zip(kinds).all(|(column, &(_, kind))| column.kind() == kind), "a column has another type");
        Ok(())
    }
}

fn each_member<'a>(line: &'a [u8], mut take: impl FnMut(&str, &'a str)) -> Result<()> {
    let each = |name: &str, json| {
        take(name, json);
        Ok(())
    };
    members(simdutf8::basic::from_utf8(line)?, each).map_err(|error| anyhow!("{error}"))
}

fn each_line(path: &Path, within: u64, push: Push<()>) -> Result<()> {
    let (mut lines, mut line, mut at) = (BufReader::with_capacity(1 << 18, File::open(path)?), Vec::new(), 0);
    while at < within && lines.read_until(b'\n', &mut line)? > 0 {
        push(&[&line], ())?;
        at += line.len() as u64;
        line.clear();
    }
    Ok(())
}

pub(super) fn convert(path: &Path, format: Format, out: &mut File) -> Result<()> {
    Columns::within(path, GUESSED_FROM_BYTES, format)?.write(path, format, out).or_else(|_| {
        out.set_len(0).and_then(|()| out.rewind())?;
        Columns::within(path, u64::MAX, format)?.write(path, format, out)
    })
}
