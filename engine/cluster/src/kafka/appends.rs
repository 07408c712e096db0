//! Appending to Kafka.
//!
//! A request's records go through an idempotent producer. Transactions would make them one step, but each that a dead
//! node left open would hold up every reader until it timed out. A file's records do go in transactions, with its
//! position, so that it is ingested exactly once.

use super::{COLUMNS, HEARTBEAT, Topic};
use crate::{Settings, blocking, unavailable};
use bytes::Bytes;
use eyewall_api::{Offset, exec};
use eyewall_connectors::kafka::{Kafka, Transactions};
use eyewall_log::master::{Append, Columns, Once};
use eyewall_runtime::{Error, Result, check_header, with_keys};
use itertools::Itertools;
use parking_lot::Mutex;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, IntoOpaque, Message};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::sync::oneshot;

/// What Kafka adds to a record, at most.
const OVERHEAD_BYTES: usize = 200;

type Positions = BTreeMap<String, Bytes>;

pub(crate) struct Appends {
    cluster: String,
    kafka: Kafka,
    /// The lowest `max.message.bytes` of the topics, which all share the producer.
    max_message_bytes: Option<usize>,
    producer: Mutex<Option<Arc<ThreadedProducer<Deliveries>>>>,
    /// By topic: the writer of its files' records, and their positions.
    sources: Mutex<BTreeMap<String, (Transactions, Positions)>>,
}

/// Each record of a request holds this. It answers once the last has been delivered, or has failed.
struct Pending {
    outcome: Mutex<Result<Vec<Offset>>>,
    answer: Option<oneshot::Sender<Result<Vec<Offset>>>>,
}

fn in_part(error: &KafkaError) -> Error {
    unavailable(format!("Kafka: {error}; some of the records may have been appended"))
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.answer.take().map(|answer| answer.send(self.outcome.get_mut().clone()));
    }
}

struct Deliveries;

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = Arc<Pending>;

    fn delivery(&self, delivery: &DeliveryResult, pending: Arc<Pending>) {
        match delivery {
            Err((error, _)) => *pending.outcome.lock() = Err(in_part(error)),
            Ok(message) => {
                if let Ok(offsets) = &mut *pending.outcome.lock() {
                    let next = &mut offsets[message.partition() as usize];
                    *next = (message.offset() as u64 + 1).max(*next);
                }
            }
        }
    }
}

/// The records of a request that have no key stay together, and so in order.
fn messages<'a, D: IntoOpaque>(
    topic: &'a Topic,
    records: &'a Columns,
    opaque: impl Fn() -> D + 'a,
) -> impl Iterator<Item = BaseRecord<'a, [u8], [u8], D>> {
    let keyless = if topic.key_of.is_some() { topic.partition_of(&[]) } else { fastrand::usize(..topic.partitions) };
    let columns = records.layout.header().map(|header| [&[header.encode_dialect()], &header.row[..]].concat());
    records.iter().map(move |(key, bytes)| BaseRecord {
        key,
        partition: Some(key.map_or(keyless, |key| topic.partition_of(key)) as i32),
        headers: columns.as_ref().map(|value| OwnedHeaders::new().insert(Header { key: COLUMNS, value: Some(value) })),
        ..BaseRecord::with_opaque_to(&topic.kafka.topic, opaque()).payload(bytes)
    })
}

/// Gives the records their keys, and refuses them all if one would be.
fn prepare(topic: &Topic, append: Append) -> Result<Append> {
    check_header(&append, topic.table)?;
    if append.records.replaced_count > 0 {
        let reason = "these records replace an earlier version of their file, but a cluster excludes no records; \
            to keep both versions, use `--on-edit append`";
        return Err(Error::Invalid(reason.into()));
    }
    let append = topic.key_of.iter().try_fold(append, with_keys)?;
    let beside = OVERHEAD_BYTES + append.records.layout.header().map_or(0, |header| header.row.len());
    let largest = append.records.iter().map(|(key, bytes)| bytes.len() + key.map_or(0, <[u8]>::len)).max();
    match (largest, topic.most_bytes.saturating_sub(beside)) {
        (Some(size), limit) if size > limit => {
            let why = format!("a record has {size} bytes; the topic's max.message.bytes leaves room for {limit}");
            Err(eyewall_log::Error::TooLarge(why).into())
        }
        _ => Ok(append),
    }
}

impl Appends {
    pub(super) fn new(settings: &Settings, max_message_bytes: Option<usize>) -> Self {
        let (producer, sources) = Default::default();
        Self { cluster: settings.name.clone(), kafka: settings.kafka.clone(), max_message_bytes, producer, sources }
    }

    pub async fn append(self: &Arc<Self>, topic: &Arc<Topic>, append: Append) -> Result<Vec<Offset>> {
        if append.once.is_some() {
            let why = "a cluster does not honour Idempotency-Key; for exactly once, write to Kafka in transactions";
            return Err(Error::Invalid(why.into()));
        }
        let topic = topic.clone();
        self.produce(topic.partitions, move |send, pending| {
            messages(&topic, &prepare(&topic, append)?.records, || pending.clone()).try_for_each(send)
        })
        .await
    }

    pub(super) async fn beat(self: &Arc<Self>, topic: &Topic, partition: usize) -> Result {
        let (name, headers) = (topic.kafka.topic.clone(), OwnedHeaders::new());
        let beat = self.produce(topic.partitions, move |send, pending| {
            let record = BaseRecord::with_opaque_to(&name, pending.clone()).partition(partition as i32);
            send(record.payload(&[][..]).headers(headers.insert(Header::<&[u8]> { key: HEARTBEAT, value: None })))
        });
        beat.await.map(drop)
    }

    async fn produce<F>(self: &Arc<Self>, partitions: usize, fill: F) -> Result<Vec<Offset>>
    where
        F: FnOnce(&dyn Fn(BaseRecord<[u8], [u8], Arc<Pending>>) -> Result, &Arc<Pending>) -> Result + Send + 'static,
    {
        let ((answer, answered), appends) = (oneshot::channel(), self.clone());
        let pending = Arc::new(Pending { outcome: Ok(vec![0; partitions]).into(), answer: Some(answer) });
        let queue = move || {
            let producer = appends.producer()?;
            let send = |mut record: BaseRecord<[u8], [u8], _>| loop {
                match producer.send(record) {
                    Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), again)) => record = again,
                    sent => return sent.map_err(|(error, _)| in_part(&error)),
                }
                std::thread::sleep(Duration::from_millis(1));
            };
            fill(&send, &pending)
        };
        blocking(queue).await?;
        answered.await.map_err(|_| Error::Stopped)?
    }

    fn producer(&self) -> Result<Arc<ThreadedProducer<Deliveries>>> {
        use rdkafka::producer::Producer;
        let mut producer = self.producer.lock();
        if let Some(sound) = producer.as_ref().filter(|it| it.client().fatal_error().is_none()) {
            return Ok(sound.clone());
        }
        let usual = [("linger.ms", "1"), ("message.timeout.ms", "20000"), ("message.max.bytes", "17825792")];
        let batch_size = self.kafka.get_batch_size(self.max_message_bytes).map_err(unavailable)?.to_string();
        let fixed = [("enable.idempotence", "true"), ("batch.size", &batch_size)];
        let new = self.kafka.client(Deliveries, &usual, &fixed).map_err(unavailable)?;
        Ok(producer.insert(Arc::new(new)).clone())
    }

    /// Takes over from whichever node has ingested files into `topic` until now. Blocks.
    fn open_sources(&self, topic: &Topic) -> Result<(Transactions, Positions)> {
        let id = format!("eyewall.{}.{}.sources", self.cluster, topic.kafka.topic);
        let (writer, stored) = Transactions::open_many(&topic.kafka, id).map_err(unavailable)?;
        let stored = stored.iter().map(|bytes| exec::decode::<Positions>(bytes)).flatten_ok();
        Ok((writer, stored.collect::<Result<_, _>>().map_err(unavailable)?))
    }

    /// Blocks.
    pub fn positions(&self, topic: &Topic) -> Result<Positions> {
        let (mut sources, opened) = (self.sources.lock(), self.open_sources(topic));
        let (writer, positions) = opened?;
        sources.insert(topic.name.clone(), (writer, positions.clone()));
        Ok(positions)
    }

    /// Appends all of them or none, with their sources' positions. Blocks.
    pub fn ingest(&self, topic: &Topic, group: impl IntoIterator<Item = Append>) -> Result {
        let group: Vec<_> = group.into_iter().map(|append| prepare(topic, append)).collect::<Result<_>>()?;
        let (mut sources, mut moved) = (self.sources.lock(), Vec::new());
        let (writer, mut positions) = sources.remove(&topic.name).map_or_else(|| self.open_sources(topic), Ok)?;
        for append in &group {
            let Some(Once::Source { name, from, to }) = &append.once else { continue };
            if positions.insert(name.clone(), to.clone()) != *from {
                return Err(eyewall_log::Error::Conflict(format!("another process has moved {name} on")).into());
            }
            let mut stored = Vec::new();
            exec::encode(&BTreeMap::from([(name, to)]), &mut stored).map_err(unavailable)?;
            moved.push((name.as_str(), stored));
        }
        let mut all = group.iter().flat_map(|append| messages(topic, &append.records, || ()));
        writer.commit(&moved, |send| all.try_for_each(send)).map_err(unavailable)?;
        // A commit returns before readers can see its records, but the next one cannot begin until they do. It needs a
        // record of its own, which changes no position.
        let mut none = Vec::new();
        exec::encode(&Positions::new(), &mut none).map_err(unavailable)?;
        writer.commit(&[("seen", none)], |_| Ok(())).map_err(unavailable)?;
        sources.insert(topic.name.clone(), (writer, positions));
        Ok(())
    }
}
