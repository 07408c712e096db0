//! Dropping a topic's oldest records, by age or by size.
//!
//! Every topology that reads such a topic has declared a horizon. A record is dropped only if it is past a limit and all
//! horizons, and no topology or sink still needs it.

use super::retention_clock::RetentionClock;
use super::{Access, Engine};
use crate::plans::readers;
use crate::pool::blocking;
use crate::{Error, Options, Result, Retention};
use eyewall_api::{Offset, Timestamp, exec::Plan};
use eyewall_log::master::{Change, Selector};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, sync::Arc, time::Instant};

/// What [`Engine::expire`] did to one topic, or would do.
#[derive(Debug, Serialize, Deserialize)]
pub struct Expiry {
    /// The topic.
    pub topic: String,
    /// The number of records that are dropped.
    pub records: u64,
    /// Their size.
    pub bytes: u64,
    /// None is left below this offset.
    pub below: Offset,
    /// Why later ones are kept although they are past a limit, if any may be.
    pub held: Option<String>,
}

const DECLARE: &str = "if it needs only recent records, declare that with `Topology::horizon`";

/// Refuses a retention that would take records from a topology which has not agreed to it.
pub(super) fn check_retention(options: &Options, plans: &[Arc<Plan>]) -> Result {
    for (topic, Retention { age, .. }) in &options.retention {
        for plan in readers(plans, topic) {
            let problem = match (plan.horizon(), *age) {
                (None, _) => format!("reads all of its history, so its totals would shrink; {DECLARE}"),
                (Some(horizon), Some(age)) if age < horizon => {
                    format!("has a horizon of {horizon:?}, which is more than {age:?}; keep the records for longer")
                }
                _ => continue,
            };
            return Err(Error::Invalid(format!("the retention of {topic} is refused: {} {problem}", plan.name())));
        }
    }
    Ok(())
}

impl Engine {
    /// Refuses a topology with no horizon if retention has already been at one of its topics.
    pub(super) async fn check_history(&self, plans: &[&Arc<Plan>]) -> Result {
        let host = self.host.clone();
        let plans: Vec<_> = plans.iter().filter(|plan| plan.horizon().is_none()).map(|&plan| plan.clone()).collect();
        blocking(move || {
            for (name, topic) in plans.iter().flat_map(|plan| plan.topics().map(|topic| (plan.name(), topic))) {
                // A log that cannot be read is for the topology to report.
                if let Ok(below @ 1..) = host.master.expired(topic) {
                    return Err(Error::Invalid(format!(
                        "{name} reads all of the history of {topic}, but retention has dropped it below offset {below}; \
                         {DECLARE}"
                    )));
                }
            }
            Ok(())
        })
        .await
    }

    /// Applies each topic's retention now. Without `confirm`, it only says what it would do.
    pub async fn expire(&self, confirm: bool) -> Result<Vec<Expiry>> {
        let mut expiries = Vec::new();
        for (topic, &retention) in &self.host.options.retention {
            expiries.push(self.expire_topic(topic, retention, 0, Timestamp::now(), confirm).await?);
        }
        Ok(expiries)
    }

    /// The topic is known to have no record below `from`.
    async fn expire_topic(
        &self,
        topic: &str,
        retention: Retention,
        from: Offset,
        now: Timestamp,
        confirm: bool,
    ) -> Result<Expiry> {
        let (engine, name) = (self.clone(), topic.to_owned());
        let (expiry, last) = self.host.machine.batch.run(move || engine.due(name, retention, from, now)).await?;
        if confirm {
            if let Some(last) = last {
                self.amend(topic, Change::Expire(last + 1), "").await?;
            }
            self.purge().await?;
        }
        Ok(expiry)
    }

    /// What may be dropped, and the last offset of that. Blocks.
    fn due(
        &self,
        topic: String,
        Retention { age, bytes }: Retention,
        from: Offset,
        now: Timestamp,
    ) -> Result<(Expiry, Option<Offset>)> {
        let master = self.master();
        let too_old = age.map(|age| master.find_offset_older_than(age, now)).transpose()?;
        let too_many = bytes.map(|bytes| master.offset_keeping(&topic, bytes)).transpose()?;
        let mut holds = vec![(self.needed_from(&topic)?, "a topology or a sink has yet to take them".to_owned())];
        for (name, horizon) in readers(&self.plans, &topic).filter_map(|plan| Some((plan.name(), plan.horizon()?))) {
            holds
                .push((master.find_offset_older_than(horizon, now)?, format!("they are within the horizon of {name}")));
        }
        let unknown = |name| (0, format!("{name} has a folder and may need them, but is not in this program"));
        holds.extend(self.unused()?.iter().map(unknown));
        let past = too_old.max(too_many).unwrap_or(0);
        let hold = holds.into_iter().filter(|(offset, _)| *offset < past).min();
        let (below, held) = hold.map_or((past, None), |(offset, reason)| (offset, Some(reason)));

        let from = from.max(master.expired(&topic)?);
        let selector = Selector { from_offset: Some(from), to_offset: Some(below), ..Selector::default() };
        let found = master.select(&topic, &selector)?;
        let expiry = Expiry { topic, records: found.offsets.len(), bytes: found.bytes, below: below.max(from), held };
        Ok((expiry, found.offsets.max()))
    }

    async fn purge(&self) -> Result {
        let host = self.host.clone();
        self.host.machine.batch.run(move || Ok(host.master.purge()?)).await
    }

    /// Finishes the rewriting that a crash interrupted. A server then applies retention, until it stops.
    pub(super) async fn keep_retention(self, access: Access) {
        let (options, mut searched) = (&self.host.options, BTreeMap::new());
        let mut clock = RetentionClock::new(Timestamp::now(), Instant::now());
        loop {
            if let Err(error) = self.purge().await {
                tracing::warn!("erased or expired records are still in the log: {error}");
            }
            let pause = async { tokio::time::sleep(options.expire_every).await };
            if access != Access::Serve || self.host.stopping.run_until_cancelled(pause).await.is_none() {
                return;
            }
            for (topic, &retention) in &options.retention {
                let (from, was_held) = searched.entry(topic).or_insert((0, None));
                let now = clock.get_time(Timestamp::now(), Instant::now());
                match self.expire_topic(topic, retention, *from, now, true).await {
                    Ok(Expiry { records, below, held, .. }) => {
                        if records > 0 {
                            tracing::info!("retention dropped {records} records of {topic}, below offset {below}");
                        }
                        if let Some(reason) = held.as_ref().filter(|_| held != *was_held) {
                            tracing::info!("retention keeps the records of {topic} from offset {below}: {reason}");
                        }
                        (*from, *was_held) = (below, held);
                    }
                    Err(error) => tracing::warn!("the retention of {topic} failed: {error}"),
                }
            }
        }
    }
}

#[cfg(test)]
mod golden {
    use super::*;

    eyewall_golden::pin_types!(expiry_response: Expiry);
}
