//! The whole engine: random topologies through appends, snapshots, recomputes, orders, erasures and crashes.
//!
//! A seed fixes the topology, the steps and the faults, but not how threads interleave. RocksDB uses the real file
//! system, so its folder is copied at the moment of each crash, and the next process starts from that copy. Since it is
//! only ever given synced files, that copy is its state at its last flush.

use super::disk::SimDisk;
use super::graph::{self, Destination, Fold, Node};
use crate::support::{amount, files_under, timed};
use eyewall_api::{Records, Topology, exec::Plan};
use eyewall_log::master::{AMENDMENTS, Append, Selector};
use eyewall_runtime::{Access, Engine, Error, Intake, Mode, Options, Order, Query, Reading, State};
use fastrand::Rng;
use parking_lot::Mutex;
use std::path::{Path, PathBuf};
use std::{collections::BTreeMap, fs, sync::Arc, time::Duration};

const NAME: &str = "random";
/// The topic that is erased from. It feeds a view of the same name, and nothing else.
const SECRET: &str = "secret";

#[derive(Debug, Default)]
struct Totals {
    crashes: u64,
    power_cuts: u64,
    swaps: u64,
    orders: u64,
    erasures: u64,
    answers: u64,
    records: u64,
}

struct World<'a> {
    rng: Rng,
    disk: SimDisk,
    data: PathBuf,
    nodes: Vec<Node>,
    /// Whether the topology also has windows, joins and timers.
    timed: bool,
    plan: Arc<Plan>,
    destination: Arc<Mutex<Destination>>,
    /// Topics and records.
    attempted: Vec<(String, Vec<u8>)>,
    acknowledged: usize,
    /// At the last `as_of`.
    fold: Fold,
    boundary: u64,
    /// Whether the boundary, and `as_of`, may go back. After an order that failed, that is so until one succeeds.
    going_back: (bool, bool),
    /// Whether an erasure may be unfinished. Refilling the sinks' backlogs takes the boundary back.
    erasing: bool,
    totals: &'a mut Totals,
    /// What has happened, since a seed does not make it happen again.
    story: Vec<String>,
}

impl Drop for World<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.story.join("\n"));
        }
    }
}

/// Copies a folder that RocksDB may be changing, again and again until it held still.
fn copy_at_one_moment(from: &Path, to: &Path) {
    let sizes =
        || Vec::from_iter(files_under(from).into_iter().map(|file| (file.metadata().map(|it| it.len()).ok(), file)));
    loop {
        let before = sizes();
        fs::remove_dir_all(to).ok();
        fs::create_dir_all(to).unwrap();
        let copy = |(_, file): &(_, PathBuf)| {
            let copy = to.join(file.strip_prefix(from).unwrap());
            fs::create_dir_all(copy.parent().unwrap()).is_ok() && fs::copy(file, copy).is_ok()
        };
        if before.iter().all(copy) && sizes() == before {
            return;
        }
    }
}

fn rows(reading: &Reading, view: &str) -> Result<BTreeMap<u8, u64>, Error> {
    Ok(wide_rows(reading, view)?.into_iter().map(|((key, _), value)| (key, value as u64)).collect())
}

fn wide_rows(reading: &Reading, view: &str) -> Result<timed::Rows, Error> {
    let mut rows = BTreeMap::new();
    reading.rows(view, &Query::default(), &mut |row| {
        let row: serde_json::Value = serde_json::from_slice(row).unwrap();
        let part = |index: usize| row["key"][index].as_i64().unwrap_or(0);
        rows.insert((part(0) as u8, part(1)), row["value"].as_i64().unwrap());
        Ok(())
    })?;
    Ok(rows)
}

async fn carry_on(engine: &Engine) -> Result<(), Error> {
    engine.order(NAME, Order::Resume)?.await?;
    engine.order(NAME, Order::Cancel)?.await?;
    engine.order(NAME, Order::Speed(true))?.await
}

impl World<'_> {
    fn options(&mut self) -> Options {
        let mut options = Options::new(&self.data);
        options.disk = Arc::new(self.disk.clone());
        options.parallelism = self.rng.usize(1..5);
        options.memory_bytes = self.rng.choice([8 << 10, 64 << 10, 64 << 20]).unwrap();
        options.snapshot_bytes = self.rng.choice([1 << 10, 16 << 10, 1 << 20]).unwrap();
        options.chunk_bytes = self.rng.choice([64, 1 << 10, 1 << 20]).unwrap();
        options.log.segment_bytes = 2 << 10;
        options.schedule = None;
        options.topics.insert("unread".into(), None);
        options
    }

    /// One process's life. It ends at the first error, which is a fault of the disk's unless `sound`.
    async fn live(&mut self, sound: bool) {
        let Ok(engine) = Engine::open(self.options(), std::slice::from_ref(&self.plan), Access::Serve).await else {
            return assert!(!sound);
        };
        let disk = self.disk.clone();
        let death = async {
            while !disk.is_dead() {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        tokio::select! {
            outcome = tokio::time::timeout(Duration::from_secs(300), self.work(&engine, sound)) => {
                let outcome = outcome.unwrap_or_else(|_| panic!("it hangs: {:?}", engine.status()));
                assert!(!sound || outcome.is_ok(), "{outcome:?}");
            }
            () = death => {}
        }
        // Rebuilding from the log would hide any loss of derived state.
        for topology in engine.status().into_iter().flat_map(|status| status.topologies) {
            assert!(topology.rebuilt.is_none() && topology.state != State::Parked, "{topology:?}");
        }
        if !sound && self.rng.u8(..4) > 0 {
            self.disk.machine().die();
        }
        engine.close().await.ok();
    }

    async fn work(&mut self, engine: &Engine, sound: bool) -> Result<(), Error> {
        let mut recovered = Vec::new();
        engine.master().scan::<Error>(|batch, end| {
            // Secrets may have been erased, so only their places are compared.
            let bytes =
                |bytes: &[u8]| if [SECRET, AMENDMENTS].contains(&batch.topic()) { vec![] } else { bytes.into() };
            recovered.extend(batch.records(0..end).map(|record| (batch.topic().to_owned(), bytes(record.bytes))));
            Ok(())
        })?;
        let counts = (self.acknowledged, recovered.len(), self.attempted.len());
        assert!(
            counts.0 <= counts.1 && self.attempted.starts_with(&recovered),
            "acknowledged, recovered, attempted: {counts:?}"
        );
        (self.acknowledged, self.attempted) = (recovered.len(), recovered);

        engine.start(&[NAME], Mode::Serve).await?;
        // The last life may have ended with the topology halted, or in an erasure.
        carry_on(engine).await?;
        engine.order(NAME, Order::Scrub)?.await?;
        for _ in 0..self.rng.usize(..40) {
            let head = self.acknowledged as u64;
            let step = self.rng.u8(..24);
            let outcome = match step {
                23.. => Ok(self.erase(engine).await?),
                20..23 => self.operate(engine).await,
                0..10 => Ok(self.append(engine).await?),
                10..14 => self.check(engine, 0).await,
                14..18 => self.check(engine, head).await,
                18 if self.rng.bool() => engine.recompute(NAME).map(drop),
                18 => Ok(self.race_a_swap(engine).await?),
                _ => async { engine.recompute(NAME)?.await }.await.map(|()| self.note_boundary(head)),
            };
            self.story.push(format!("step {step} at {head}: {outcome:?}; boundary {}", self.boundary));
            if self.acknowledged < self.attempted.len() {
                // Only the next life can tell whether an append that failed is in the log.
                return outcome;
            }
            // A story that was cut short may have left it halted, where recomputes and candidates have other offsets.
            while !sound && outcome.is_err() && (20..23).contains(&step) && carry_on(engine).await.is_err() {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            // A topology restarts by itself after a call that failed.
            outcome.or_else(|error| if sound { Err(error) } else { Ok(()) })?;
        }
        if sound {
            let head = self.acknowledged as u64;
            self.check(engine, head).await?;
            while engine.status()?.topologies[0].sinks.iter().any(|sink| sink.delivered < Some(head)) {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            assert_eq!(self.destination.lock().tuples, self.fold.sunk);
        }
        Ok(())
    }

    /// Appends and queries without pause while a recompute runs, so that the new generation has to chase the old.
    async fn race_a_swap(&mut self, engine: &Engine) -> Result<(), Error> {
        let swapped = tokio::spawn(engine.recompute(NAME)?);
        for _ in (0..60).take_while(|_| !swapped.is_finished()) {
            self.append(engine).await?;
            self.check(engine, 0).await?;
            self.check(engine, 0).await?;
        }
        Ok(())
    }

    /// Gives a few orders that belong together, with appends and queries between them.
    async fn operate(&mut self, engine: &Engine) -> Result<(), Error> {
        let (offset, name) = (self.rng.u64(..=self.acknowledged as u64), self.rng.alphabetic().to_string());
        let stories = [
            vec![Order::BuildCandidate, Order::Promote],
            vec![Order::BuildCandidate, Order::Cancel],
            vec![Order::Rollback],
            vec![Order::Pause, Order::Recompute, Order::Resume],
            vec![Order::Parallelism(Some(self.rng.usize(1..6)))],
            vec![Order::Speed(false), Order::Recompute, Order::Speed(true)],
            vec![Order::DiscardSpeed, Order::Speed(true)],
            vec![Order::Keep(name.clone(), offset), Order::Forget(name.clone())],
        ];
        for order in self.rng.choice(stories).unwrap() {
            self.going_back.0 |= matches!(order, Order::Rollback | Order::DiscardSpeed);
            self.going_back.1 |= order == Order::DiscardSpeed;
            let outcome = engine.order(NAME, order.clone())?.await;
            self.story.push(format!("{order:?}: {outcome:?}"));
            match outcome {
                Err(Error::Invalid(reason)) if order == Order::Rollback => assert!(reason.contains("no earlier")),
                outcome => outcome?,
            }
            self.totals.orders += 1;
            self.append(engine).await?;
            self.check(engine, 0).await?;
            self.going_back = (false, false);
            if let Order::Keep(..) = order {
                let (past, mut fold) = (engine.read_past(NAME, &name).await?, Fold::default());
                assert_eq!(past.as_of, offset);
                self.compare(&past, &mut fold)?;
            }
            if order == Order::BuildCandidate {
                let (before, after) = engine.compare(NAME).await?;
                self.compare(&after, &mut Fold::default())?;
                assert_eq!(before.as_of, after.as_of);
            }
        }
        Ok(())
    }

    /// Appends a secret, and erases it and any that earlier lives have left.
    async fn erase(&mut self, engine: &Engine) -> Result<(), Error> {
        let mut records = Records::default();
        records.push("hush");
        self.attempted.push((SECRET.into(), Vec::new()));
        self.send(engine, SECRET, records).await?;
        let secrets = async |head: usize| rows(&engine.read(NAME, head as u64).await?, SECRET);
        assert!(!secrets(self.acknowledged).await?.is_empty());

        self.attempted.push((AMENDMENTS.into(), Vec::new()));
        self.erasing = true;
        let erasure = engine.erase(SECRET, &Selector { from_offset: Some(0), ..Selector::default() }, true).await?;
        if !erasure.done {
            return Err(Error::Unavailable(format!("{:?}", erasure.left)));
        }
        self.acknowledged = self.attempted.len();
        assert_eq!(secrets(self.acknowledged).await?, BTreeMap::new());
        self.check(engine, 0).await?;
        (self.erasing, self.totals.erasures) = (false, self.totals.erasures + 1);
        Ok(())
    }

    fn note_boundary(&mut self, boundary: u64) {
        self.totals.swaps += u64::from(std::mem::replace(&mut self.boundary, boundary) < boundary);
    }

    async fn append(&mut self, engine: &Engine) -> Result<(), Error> {
        let (topic, mut records) = (self.rng.choice(["a", "a", "b", "unread"]).unwrap(), Records::default());
        for _ in 0..self.rng.choice([1, 3, 20, 150]).unwrap() {
            self.attempted.push((topic.into(), timed::record(&mut self.rng, self.attempted.len(), 60)));
            records.push(&self.attempted[self.attempted.len() - 1].1);
        }
        self.send(engine, topic, records).await
    }

    async fn send(&mut self, engine: &Engine, topic: &str, records: Records) -> Result<(), Error> {
        let append = Append { topic: topic.into(), origin: "test".into(), records: records.try_into()?, once: None };
        engine.append(vec![append]).await?;
        self.acknowledged = self.attempted.len();
        Ok(())
    }

    async fn check(&mut self, engine: &Engine, min_offset: u64) -> Result<(), Error> {
        let reading = engine.read(NAME, min_offset).await?;
        if self.going_back.0 || self.erasing {
            self.boundary = 0;
        }
        if self.going_back.1 {
            self.fold = Fold::default();
        }
        assert!(reading.as_of >= self.fold.offset.max(min_offset), "as_of went back");
        assert!(
            (self.boundary..=reading.as_of).contains(&reading.boundary),
            "the boundary went back to {}",
            reading.boundary
        );
        self.note_boundary(reading.boundary);
        let mut fold = std::mem::take(&mut self.fold);
        let outcome = self.compare(&reading, &mut fold);
        self.fold = fold;
        outcome
    }

    /// Brings `fold` up to the reading's offset, and compares the two.
    fn compare(&mut self, reading: &Reading, fold: &mut Fold) -> Result<(), Error> {
        for (topic, record) in &self.attempted[fold.offset as usize..reading.as_of as usize] {
            fold.take(&self.nodes, topic, record);
        }
        for (id, _) in self.nodes.iter().enumerate().filter(|(_, node)| matches!(node, Node::Sums(_) | Node::Hashes(_)))
        {
            let expected = fold.rows.get(&id).cloned().unwrap_or_default();
            assert_eq!(rows(reading, &format!("n{id}"))?, expected, "view {id} of {:?}", self.nodes);
        }
        assert_eq!(rows(reading, "noise")?, rows(reading, "relayed-noise")?);
        assert_eq!(rows(reading, "noisy-count")?.get(&0).copied().unwrap_or(0), fold.first_topic_records);
        let mut rejected = fold.rejected;
        if self.timed {
            let (views, also) = timed::expected(&self.attempted[..reading.as_of as usize], reading.boundary as usize);
            for (view, expected) in timed::VIEWS.into_iter().zip(views) {
                assert_eq!(wide_rows(reading, view)?, expected, "{view}");
            }
            rejected += also;
        }
        let mut letters = 0;
        reading.dead_letters(u64::MAX, &mut |_| {
            letters += 1;
            Ok(())
        })?;
        assert_eq!((reading.rejected(), letters), (rejected, rejected));
        let destination = self.destination.lock();
        let upto = destination.upto.min(fold.offset);
        let below = |tuples: &[(u64, _)]| tuples[..tuples.partition_point(|&(offset, _)| offset < upto)].to_vec();
        assert_eq!(below(&destination.tuples), below(&fold.sunk));
        self.totals.answers += 1;
        Ok(())
    }
}

async fn schedule(seed: u64, totals: &mut Totals) {
    let (root, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed));
    let (data, image, disk) = (root.path().join("data"), root.path().join("image"), SimDisk::new(seed, root.path()));
    let paths = (data.clone(), image.clone());
    disk.machine().on_death = Box::new(move || copy_at_one_moment(&paths.0, &paths.1));
    let (nodes, destination) = (graph::random(&mut rng), Arc::default());
    let timed = seed.is_multiple_of(3);
    let describe = |t: &Topology| {
        t.spout(SECRET).view(SECRET, |_, rows| rows.add(0u8, eyewall::Sum(1)));
        (graph::describe(t, &nodes, &destination), timed.then(|| timed::describe(t)))
    };
    let plan = Arc::new(Topology::build(NAME, Default::default(), describe).unwrap());
    let (attempted, fold) = Default::default();
    let mut world = World {
        rng,
        disk,
        data,
        nodes,
        timed,
        plan,
        destination,
        attempted,
        acknowledged: 0,
        fold,
        boundary: 0,
        going_back: (false, false),
        erasing: false,
        totals,
        story: Vec::new(),
    };
    for _ in 0..6 {
        // The shortest lives end within recovery.
        let most_calls = world.rng.choice([100, 400, 1_500]).unwrap();
        world.disk.machine().calls_left = world.rng.u64(1..most_calls);
        world.disk.machine().failure_rate = world.rng.choice([0.0, 0.0, 0.005]).unwrap();
        world.live(false).await;
        if world.disk.is_dead() {
            fs::remove_dir_all(&world.data).ok();
            fs::rename(&image, &world.data).unwrap();
            world.totals.crashes += 1;
        }
        let power_cut = world.rng.bool();
        world.story.push(format!("reboot; power cut: {power_cut}"));
        world.disk.reboot(power_cut);
        world.totals.power_cuts += u64::from(power_cut);
    }
    world.live(true).await;
    world.totals.records += world.fold.offset;
}

#[test]
fn every_answer_equals_a_fold_of_the_log_up_to_its_offset() {
    let (runtime, count, mut totals) =
        (tokio::runtime::Runtime::new().unwrap(), amount("ENGINE_SCHEDULES", 15), Totals::default());
    super::each_seed(count, |seed| runtime.block_on(schedule(seed, &mut totals)));
    println!("{count} schedules: {totals:?}");
    assert!(totals.answers > 0);
}
