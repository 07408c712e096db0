//! Following files into a master log, this process's or another machine's.

use eyewall_connectors::Place;
use eyewall_runtime::{Connector, Engine, Error, Feed, Intake, Report, Result};
use eyewall_spouts::TableFormat;
use eyewall_spouts::file::{Encoding, Follower, MAX_ROUND_BYTES, OnEdit, Piece, Round, Sources};
use serde::Deserialize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{collections::BTreeMap, ops::ControlFlow, path::PathBuf};

/// The wait after a look at the files that has found nothing more. It grows from the first to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(250)];
/// Or it grows to this many times as long as the look took, so that a great many files do not keep a core busy.
const IDLE_FOR_A_LOOK: u32 = 9;
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Once this many positions have been pruned, and more than are left, the follower starts again without them.
const PRUNED_BEFORE_RESTART: usize = 1024;

/// Where a follower's records go, and how they are cut.
pub(crate) struct Destination<'a> {
    pub topic: &'a str,
    pub table: Option<TableFormat>,
    /// How the names of the files' sources begin.
    pub prefix: &'a str,
    /// About how much is appended at once. It may change while the follower runs.
    pub round_bytes: Arc<AtomicUsize>,
}

/// How far each source of a topic has been read.
type Positions = BTreeMap<String, bytes::Bytes>;

/// Files to follow, through rotation and across restarts, with each line or row appended exactly once.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Follow {
    /// Paths, or patterns with `*`, `?`, `[..]` and `**`.
    pub paths: Vec<Place>,
    /// Such as `latin1`; by default UTF-8, or UTF-16 by its byte-order mark.
    pub encoding: Option<String>,
    /// Takes a last line that has no newline once its file has been left alone for this long. By default that waits for
    /// the file's rotation.
    #[serde(default, with = "humantime_serde")]
    pub last_line_after: Option<Duration>,
    /// What happens to an edited version of a file that was read. By default it is refused.
    #[serde(default)]
    pub on_edit: OnEdit,
}

impl Follow {
    /// With the defaults.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { paths: paths.into_iter().map(|path| Place(path.into())).collect(), ..Self::default() }
    }

    pub(crate) fn list_patterns(&self) -> Vec<PathBuf> {
        self.paths.iter().map(|path| path.0.clone()).collect()
    }

    /// Appends from the topic's `stored` positions on, until `heard`, which hears of each round's records, lag and
    /// trouble, says to stop.
    pub(crate) async fn run(
        &self,
        intake: &impl Intake,
        destination: &Destination<'_>,
        mut stored: Positions,
        mut heard: impl FnMut(u64, u64, Option<String>) -> ControlFlow<()>,
    ) -> Result {
        while let Some(newer) = self.attempt(intake, destination, stored, &mut heard).await? {
            stored = newer;
        }
        Ok(())
    }

    /// Returns newer positions if somebody else has added a file to the topic, which may be one that it takes for new.
    async fn attempt(
        &self,
        intake: &impl Intake,
        destination: &Destination<'_>,
        mut stored: Positions,
        heard: &mut impl FnMut(u64, u64, Option<String>) -> ControlFlow<()>,
    ) -> Result<Option<Positions>> {
        let Destination { topic, prefix, .. } = *destination;
        let invalid = |error: std::io::Error| Error::Invalid(error.to_string());
        let sources = Sources::new(prefix, &stored).map_err(invalid)?;
        let encoding = self.encoding.as_deref().map(encoding).transpose().map_err(|why| Error::Invalid(why.into()))?;
        let (paths, last_line_after) = (self.list_patterns(), self.last_line_after);
        let (sender, rounds) = async_channel::bounded(2);
        let table = destination.table.clone();
        let round_bytes = destination.round_bytes.clone();
        let on_edit = self.on_edit;
        let read = move || {
            let (mut follower, mut pause) = (Follower::new(&paths, encoding, table, sources)?, PAUSES[0]);
            follower.last_line_after = last_line_after;
            follower.on_edit = on_edit;
            loop {
                follower.round_bytes = round_bytes.load(Relaxed);
                let (started, round) = (Instant::now(), follower.round());
                let longest = (started.elapsed() * IDLE_FOR_A_LOOK).clamp(PAUSES[1], LONGEST_PAUSE);
                pause = if round.pieces.is_empty() { longest.min(pause * 2) } else { PAUSES[0] };
                let behind = round.lag > 0 && !round.pieces.is_empty();
                if sender.send_blocking(round).is_err() {
                    return Ok(());
                }
                std::thread::sleep(if behind { Duration::ZERO } else { pause });
            }
        };
        let reader = tokio::task::spawn_blocking(read);
        while let Ok(Round { pieces, lag, troubles, notes, missing_sources, continued, .. }) = rounds.recv().await {
            let is_news = |name: &String| name.starts_with(prefix) && !stored.contains_key(name);
            // Fetching all positions costs about as much as listing all files, and so is done no more often.
            if !continued && pieces.iter().any(|piece| is_news(&piece.source)) {
                let newer = intake.positions(topic).await?;
                let pruned_count = stored.len().saturating_sub(newer.len());
                if newer.keys().any(is_news) || pruned_count > newer.len().max(PRUNED_BEFORE_RESTART) {
                    return Ok(Some(newer));
                }
            }
            let mut group = Vec::new();
            for Piece { source, origin, records, position } in pieces {
                let mut feed =
                    Feed { topic: topic.into(), origin, position: stored.remove(&source), source: Some(source) };
                group.push(feed.advance(records, &position)?);
                stored.extend(feed.source.zip(feed.position));
            }
            if let Some(first) = group.first_mut() {
                first.records.missing_sources = missing_sources;
            }
            notes.iter().for_each(|note| tracing::warn!("{note}"));
            let receipts = if group.is_empty() { Vec::new() } else { intake.append(group).await? };
            if heard(receipts.iter().map(|receipt| receipt.records).sum(), lag, troubles.into_iter().next()).is_break()
            {
                return Ok(None);
            }
        }
        reader.await?.map(|()| None).map_err(invalid)
    }
}

pub(crate) fn encoding(label: &str) -> std::result::Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or("not a known encoding; try latin1 or windows-1250")
}

pub(crate) struct Following {
    pub topic: String,
    pub files: Follow,
}

impl Connector for Following {
    async fn run(&mut self, engine: &Engine, report: &Report) -> Result {
        let heard = |records, lag, trouble| {
            report.progress(records, Some(lag), trouble);
            ControlFlow::Continue(())
        };
        let topic = &self.topic;
        let settings = engine.options().get_table_settings(topic);
        let table = engine.plans().columns(topic).map(|columns| TableFormat { columns, settings });
        let round_bytes = Arc::new(MAX_ROUND_BYTES.into());
        let destination = Destination { topic, table, prefix: Sources::LOCAL, round_bytes };
        self.files.run(engine, &destination, engine.positions(topic).await?, heard).await
    }

    fn list_output_topics(&self) -> Vec<String> {
        vec![self.topic.clone()]
    }
}
