//! Fuzzing the frame reader: whatever is done to a segment, it gives the true records or an error.

use super::disk::SimDisk;
use crate::support::amount;
use eyewall_api::Records;
use eyewall_log::master::{Append, Master, MasterOptions, repair};
use eyewall_log::{Disk, Error, Folder, Log, LogOptions};
use fastrand::Rng;
use std::{path::Path, sync::Arc};

const DIR: &str = "/nonexistent/log";

/// Each record after its offset.
fn read_all(disk: &Arc<SimDisk>, records: &mut Vec<(u64, Vec<u8>)>) -> Result<(), Error> {
    Master::open(disk.clone(), Path::new(DIR), None)?.scan(|batch, end| {
        records.extend(batch.records(0..end).map(|record| (record.offset, record.bytes.to_vec())));
        Ok(())
    })
}

async fn filled(seed: u64, rng: &mut Rng) -> (Arc<SimDisk>, Master) {
    let disk = Arc::new(SimDisk::new(seed, Path::new("/nonexistent")));
    let options = MasterOptions { segment_bytes: 500, reserve_bytes: 0 };
    let master = Master::open(disk.clone(), Path::new(DIR), Some(&options)).unwrap();
    for _ in 0..12 {
        let mut records = Records::default();
        records.push(vec![rng.u8(..); rng.usize(..90)]);
        rng.bool().then(|| records.push_keyed("key", "keyed"));
        let append =
            Append { topic: "t".into(), origin: "test".into(), records: records.try_into().unwrap(), once: None };
        master.writer().unwrap().synced(master.writer().unwrap().append(append).unwrap().next_offset).await.unwrap();
    }
    rng.bool().then(|| master.folder().pack_next(0).unwrap());
    (disk, master)
}

fn mangle(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let (at, from) = (rng.usize(..bytes.len()), rng.usize(..bytes.len()));
    match rng.u8(..5) {
        0 => bytes[at] ^= 1 << rng.u8(..8),
        1 => bytes.truncate(at),
        2 => bytes.iter_mut().skip(at).take(rng.usize(1..200)).for_each(|byte| *byte = 0),
        3 => _ = bytes.splice(at..at, bytes[from..].to_vec()),
        _ => _ = bytes.drain(at.min(from)..=at.max(from)),
    }
}

#[test]
fn a_repair_notices_a_frame_that_is_missing_whole() {
    let (runtime, rng) = (tokio::runtime::Runtime::new().unwrap(), &mut Rng::with_seed(1));
    let (disk, master) = runtime.block_on(filled(1, rng));
    let (mut reader, mut sizes) = (master.folder().reader(0), Vec::new());
    let head = master.head().unwrap();
    sizes.extend(std::iter::from_fn(|| reader.next(head).unwrap()).map(|frame| (frame.offsets(), frame.size())));
    drop(master);
    // The last sealed segment is never packed here, and has three frames or more.
    let segments: Vec<_> =
        disk.list(Path::new(DIR)).unwrap().into_iter().filter(|name| name.ends_with(".segment")).collect();
    let [.., sealed, last] = &segments[..] else { panic!("{segments:?}") };
    sizes.retain(|(offsets, _)| offsets.end <= last[..20].parse().unwrap());
    let ([.., (lost, size), (_, after)], path) = (&sizes[..], Path::new(DIR).join(sealed)) else { panic!("{sizes:?}") };
    let mut bytes = disk.open(&path, false).unwrap().read_at(0, 1 << 20).unwrap();
    bytes.drain(bytes.len() - after - size..bytes.len() - after);
    disk.create(&path).unwrap().write_at(0, &[&bytes]).unwrap();
    assert_eq!(repair(disk.clone(), Path::new(DIR)).unwrap().lost, std::slice::from_ref(lost));
    read_all(&disk, &mut Vec::new()).unwrap();
}

#[test]
fn a_mangled_segment_is_never_misread_and_a_repair_says_exactly_what_is_lost() {
    let (runtime, mut refused) = (tokio::runtime::Runtime::new().unwrap(), 0);
    let count = amount("MANGLED", 20_000) / 10;
    super::each_seed(count, |seed| {
        let rng = &mut Rng::with_seed(seed);
        let (disk, _) = runtime.block_on(filled(seed, rng));
        let (mut truth, mut read, mut repaired) = Default::default();
        read_all(&disk, &mut truth).unwrap();
        let mut segments = disk.list(Path::new(DIR)).unwrap();
        segments.retain(|name| name.ends_with(".segment"));
        rng.shuffle(&mut segments);
        for path in segments.iter().take(rng.usize(1..3)).map(|name| Path::new(DIR).join(name)) {
            let mut bytes = disk.open(&path, false).unwrap().read_at(0, 1 << 20).unwrap();
            mangle(&mut bytes, rng);
            disk.create(&path).unwrap().write_at(0, &[&bytes]).unwrap();
        }
        match read_all(&disk, &mut read) {
            Ok(()) => assert_eq!(read, truth),
            Err(error) => {
                assert!(matches!(error, Error::Damaged { .. }) && truth.starts_with(&read), "{error}");
                refused += 1;
            }
        }
        let lost = repair(disk.clone(), Path::new(DIR)).unwrap().lost;
        read_all(&disk, &mut repaired).unwrap();
        truth.retain(|(offset, _)| !lost.iter().any(|lost| lost.contains(offset)));
        assert!(repaired == truth && truth.starts_with(&read), "lost {lost:?}");
    });
    assert!(refused > count / 2);
}

#[test]
fn a_frame_with_sound_checksums_and_a_senseless_body_is_an_error() {
    let (runtime, mut refused) = (tokio::runtime::Runtime::new().unwrap(), 0);
    let count = amount("MANGLED", 20_000) / 10;
    super::each_seed(count, |seed| {
        let rng = &mut Rng::with_seed(seed);
        runtime.block_on(async {
            let (disk, master) = filled(seed, rng).await;
            let mut body = master.folder().reader(0).next(1).unwrap().unwrap().open().unwrap()[0].body.to_vec();
            mangle(&mut body, rng);
            let folder = Folder::new(disk.clone(), DIR, master.identity().log);
            drop(master);
            let log = Log::open(folder, &LogOptions { segment_bytes: 500, create_at: None, label: "test" }).unwrap();
            log.append(log.end() + rng.choice([1, 2, 3, 1 << 62]).unwrap(), vec![body.into()]).unwrap();
            log.drain().await.unwrap();
            refused += u64::from(read_all(&disk, &mut Vec::new()).is_err());
        });
    });
    assert!(refused > count / 2);
}
