//! `ingest`.

mod start;

use super::client::check_names;
use super::heal::heal;
use super::output::printable;
use super::progress::{Bar, Unit};
use super::workspace::{Workspace, Writer};
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use eyewall_api::{Origin, Record, Records, Spout, Timestamp, exec::Plan};
use eyewall_log::master::{Append, Columns, Once, Receipt};
use eyewall_runtime::{self as runtime, Access, Feed, Intake, pump};
use eyewall_spouts::TableFormat;
use eyewall_spouts::file::{Encoding, FileSpout, Recognition, Sources, oldest_first, read_text, recognise};
use start::choose_start;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::{collections::BTreeMap, fs::File, io::Seek, time::Instant};

/// Fetched positions count as fresh for this many times as long as the fetch took. Fetching all of them for each of
/// thousands of files would take quadratic time.
const FRESH_FETCHES: u32 = 4;
/// How much of each file is tried on the decoders.
const SAMPLE_BYTES: usize = 4 << 20;

#[derive(clap::Args)]
pub(super) struct Ingest {
    /// The topic to append to: one that a topology reads or the config names
    topic: String,
    /// The files, oldest first, though a log's rotations may come in any order: plain, gzip, zstd, bzip2 or xz; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The files' text encoding, such as latin1 or shift_jis [default: UTF-8, or UTF-16 by its byte-order mark]
    #[arg(long, value_name = "NAME", value_parser = crate::follow::encoding)]
    encoding: Option<&'static Encoding>,
    /// If a file does not continue the one that was last ingested at its path, exclude that one's records and recompute
    #[arg(long)]
    replace: bool,
    /// Append a file in full even if it looks like an edited version of one that was ingested before
    #[arg(long, conflicts_with = "replace")]
    append: bool,
}

pub(super) async fn ingest(workspace: &Workspace, args: Ingest) -> Result<()> {
    check_names(&[&args.topic])?;
    // A mistyped name or an archive is found before anything is appended.
    for path in args.files.iter().filter(|path| *path != Path::new("-")) {
        let metadata = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(!metadata.is_dir(), "{} is a folder; name the files in it", path.display());
        ensure!(metadata.is_file() || !args.replace, "--replace needs regular files, and {} is none", path.display());
        if metadata.is_file() {
            let text = File::open(path).and_then(|file| read_text(file, args.encoding));
            text.with_context(|| format!("cannot read {}", path.display()))?;
        }
    }
    ensure!(!args.replace || !args.files.contains(&"-".into()), "--replace needs regular files, not standard input");
    let settings = workspace.options.get_table_settings(&args.topic);
    let table = runtime::columns(&workspace.plans, &args.topic).map(|columns| TableFormat { columns, settings });
    let table = table.as_ref();
    let (writer, replaced) = (workspace.writer(Access::Write).await?, AtomicBool::new(false));
    let served = if workspace.is_node() { Log::Cluster } else { Log::Shared };
    let outcome = match &writer {
        Writer::Server(client) => all_files(client, served, &workspace.plans, &args, table, &replaced).await,
        Writer::Here(engine) => all_files(engine, Log::Own, &workspace.plans, &args, table, &replaced).await,
    };
    // Also after a failure, since the next run will not replace that line again.
    if replaced.into_inner() {
        heal(workspace, &writer, &args.topic).await;
    }
    outcome
}

#[derive(Clone, Copy, PartialEq)]
enum Log {
    Own,
    /// Others may append the same files meanwhile, so records are appended only by positions that have just been fetched.
    Shared,
    /// The same, and no record can be excluded.
    Cluster,
}

/// Sets `replaced` if a half-written line or an earlier version of a file is excluded.
async fn all_files(
    intake: &impl Intake,
    log: Log,
    plans: &[Arc<Plan>],
    args: &Ingest,
    table: Option<&TableFormat>,
    replaced: &AtomicBool,
) -> Result<()> {
    let Ingest { topic, encoding, .. } = args;
    let mut known = Known { stored: BTreeMap::new(), sources: Sources::new(Sources::LOCAL, &Positions::new())? };
    let (shared, mut fresh_until) = (log != Log::Own, None);
    for path in oldest_first(&args.files) {
        let name = if path == Path::new("-") { "standard input".into() } else { path.display().to_string() };
        if shared && let Some(earlier) = all_appended(path, *encoding, table, &known.sources).await {
            report(&name, topic, 0, earlier);
            continue;
        }
        let now = Instant::now();
        if fresh_until.is_none_or(|until| shared && now >= until) {
            known.take_in(intake.positions(topic).await?).with_context(|| format!("cannot ingest {name}"))?;
            fresh_until = Some(Instant::now() + now.elapsed() * FRESH_FETCHES);
        }
        let intake = Sampling {
            intake,
            replaced,
            replaced_count: AtomicU64::new(0),
            sample: Mutex::default(),
            reached: Mutex::default(),
        };
        let appended = one_file(&intake, log, args, table, path, &name, &known).await?;
        known.take_in(intake.reached.into_inner().unwrap_or_default())?;
        let sample = intake.sample.into_inner().unwrap_or_default();
        plans.iter().for_each(|plan| warn_of_rejections(plan, topic, &name, &sample, appended));
    }
    Ok(())
}

type Positions = BTreeMap<String, Bytes>;

/// The topic's positions, kept from one file to the next.
struct Known {
    stored: Positions,
    sources: Sources,
}

impl Known {
    fn take_in(&mut self, newer: Positions) -> Result<()> {
        for (name, position) in newer {
            if self.stored.get(&name) != Some(&position) {
                self.sources.note(&name, &position)?;
                self.stored.insert(name, position);
            }
        }
        Ok(())
    }
}

/// How many records the file has, if `sources` show that it has none to append.
async fn all_appended(
    path: &Path,
    encoding: Option<&'static Encoding>,
    table: Option<&TableFormat>,
    sources: &Sources,
) -> Option<u64> {
    let path = (path != Path::new("-") && path.is_file()).then(|| path.canonicalize())?.ok()?;
    let Recognition::Known(index) =
        tokio::task::block_in_place(|| recognise(&path, encoding, table, sources, &[])).ok()?
    else {
        return None;
    };
    let (position, mut records) = (&sources.positions()[index], Records::default());
    let mut spout = FileSpout::new(File::open(&path).ok()?, Some(path), encoding).with_table(table.cloned());
    spout.open(Some(position.clone())).await.ok()?;
    while records.is_empty() && spout.next(&mut records).await.ok()?.is_some() {}
    records.is_empty().then_some(position.records)
}

async fn one_file(
    intake: &Sampling<'_, impl Intake>,
    log: Log,
    args: &Ingest,
    table: Option<&TableFormat>,
    path: &Path,
    name: &str,
    known: &Known,
) -> Result<u64> {
    let Ingest { topic, encoding, .. } = args;
    let mut is_replacement = false;
    let mut feed = Feed { topic: topic.clone(), origin: name.into(), source: None, position: None };
    let (mut earlier, mut measure) = (0, None);
    let spout = if path == Path::new("-") {
        FileSpout::new(std::io::stdin(), None, *encoding)
    } else {
        let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
        let canonical = file.metadata()?.is_file().then(|| path.canonicalize()).transpose()?;
        if let Some(canonical) = &canonical {
            let start = tokio::task::block_in_place(|| choose_start(canonical, args, table, log, known));
            let Some(start) = start.with_context(|| format!("cannot ingest {name}"))? else { return Ok(0) };
            feed.position = start.position;
            earlier = start.record_count;
            is_replacement = start.is_replacement;
            // The clone shares the file's cursor, so it shows how far the spout has read.
            (feed.source, measure) = (Some(start.source), Some((file.try_clone()?, file.metadata()?.len())));
        }
        FileSpout::new(file, canonical, *encoding)
    };

    let mut spout = spout.with_table(table.cloned()).with_replacement(is_replacement).irrevocable(log == Log::Cluster);
    let (bar, mut appended) = (Bar::new(name, Unit::Bytes), 0);
    let outcome = pump(&mut spout, feed, intake, |records, _| {
        appended += records;
        if let Some((file, size)) = &mut measure {
            bar.show(file.stream_position().unwrap_or(0), *size);
        }
    });
    let outcome = outcome.await;
    drop(bar);
    if let Some(note) = spout.get_note() {
        eprintln!("note: {}: {note}", printable(name));
    }
    let replaced_count = intake.replaced_count.load(Relaxed);
    if replaced_count > 0 && appended > 0 {
        let name = printable(name);
        eprintln!("{name}: appended {appended} records to {topic}, which replace its {replaced_count} earlier records");
    } else if appended > 0 || outcome.is_ok() && !is_replacement {
        report(name, topic, appended, earlier);
    }
    outcome?;
    ensure!(
        appended > 0 || !is_replacement,
        "{name} has no records, so nothing is replaced; use `log exclude --origin`"
    );
    Ok(appended)
}

fn report(name: &str, topic: &str, appended: u64, earlier: u64) {
    let name = printable(name);
    match (appended, earlier) {
        (0, 1..) => eprintln!("{name}: nothing new; its {earlier} records are already in {topic}"),
        (_, 1..) => eprintln!("{name}: appended {appended} new records to {topic}; {earlier} were already there"),
        _ => eprintln!("{name}: appended {appended} records to {topic}"),
    }
}

/// Keeps the first records that pass through, the last position, and whether any replaced earlier ones.
struct Sampling<'a, I> {
    intake: &'a I,
    replaced: &'a AtomicBool,
    /// The number of records in the file's earlier version, if that is replaced.
    replaced_count: AtomicU64,
    sample: Mutex<Vec<Columns>>,
    reached: Mutex<Positions>,
}

impl<I: Intake> Intake for Sampling<'_, I> {
    async fn append(&self, group: Vec<Append>) -> runtime::Result<Vec<Receipt>> {
        if let Ok(mut sample) = self.sample.lock() {
            for append in &group {
                if sample.iter().map(Columns::size).sum::<usize>() < SAMPLE_BYTES {
                    sample.push(append.records.clone());
                }
            }
        }
        if let Some(Append { once: Some(Once::Source { name, to, .. }), .. }) = group.last()
            && let Ok(mut reached) = self.reached.lock()
        {
            reached.insert(name.clone(), to.clone());
        }
        let replaced_count = group.iter().map(|append| append.records.replaced_count).sum();
        self.replaced_count.fetch_add(replaced_count, Relaxed);
        self.replaced.fetch_or(replaced_count > 0 || group.iter().any(|append| append.records.replaces), Relaxed);
        self.intake.append(group).await
    }

    async fn positions(&self, topic: &str) -> runtime::Result<Positions> {
        self.intake.positions(topic).await
    }
}

fn warn_of_rejections(plan: &Plan, topic: &str, name: &str, sample: &[Columns], appended: u64) {
    let (mut decoders, mut tried) = (plan.decoder_task(), 0);
    for batch in sample {
        let origin = &Origin::new(name, tried, batch.layout.clone());
        let record = |(offset, (key, bytes))| Record { offset, appended: Timestamp::MIN, origin, key, bytes };
        let Ok(count) = decoders.run(topic, 0, (tried..).zip(batch.iter()).map(record)) else { return };
        tried += count;
    }
    let rejected = decoders.finish().unwrap_or_default().rejected;
    if let Some(first) = rejected.first() {
        let (topology, count, which) = (plan.name(), rejected.len(), if tried < appended { "first " } else { "" });
        let message = format!("{count} of the {which}{tried} records of {name} are rejected by {topology}");
        let place = first.origin.as_deref().unwrap_or(name);
        eprintln!("warning: {}", printable(&format!("{message}, such as {place}: {}", first.reason)));
    }
}
