//! Removing records for good: from the log, and from all that was derived from it.
//!
//! Once the amendment is on disk, no crash undoes it. The log's next writer finishes the rewriting, and each topology
//! scrubs itself when it starts. Erasing again, even if that finds nothing, waits for both.

use super::{Engine, Found};
use crate::topology::{describe_erasure_loss, fed_from};
use crate::{Error, Order, Result, format_count, host::sweep_scratch, plans::readers, pool::blocking};
use eyewall_api::exec::{Logic, Plan};
use eyewall_log::master::{Change, Offsets, Selection, Selector, backups};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// What [`Engine::erase`] did, or would do.
#[derive(Debug, Serialize, Deserialize)]
pub struct Erasure {
    /// The records.
    #[serde(flatten)]
    pub found: Found,
    /// What is destroyed, a line each. Empty if there is nothing to do.
    pub losses: Vec<String>,
    /// Where copies may be left that an erasure does not reach, a line each.
    pub copies: Vec<String>,
    /// The topologies that are still to be scrubbed, and why this process could not.
    pub left: BTreeMap<String, String>,
    /// Whether the records are gone from the log and from every topology.
    pub done: bool,
}

impl Engine {
    /// Erases the chosen records below the head, and scrubs the topologies that run here. Without `confirm`, it only
    /// says what it would do. If the caller gives up, it goes on.
    pub async fn erase(&self, topic: &str, selector: &Selector, confirm: bool) -> Result<Erasure> {
        self.erase_discarding_state(topic, selector, confirm, Vec::new()).await
    }

    /// The same, and the topologies in `discard_state` may lose views and state that the log cannot reproduce.
    pub async fn erase_discarding_state(
        &self,
        topic: &str,
        selector: &Selector,
        confirm: bool,
        discard_state: Vec<String>,
    ) -> Result<Erasure> {
        discard_state.iter().try_for_each(|name| self.plans.plan(name).map(drop))?;
        let selection = self.select(topic, selector).await?;
        let (engine, topic, selector) = (self.clone(), topic.to_owned(), selector.clone());
        let erase = async move {
            let (surveyor, name) = (engine.clone(), topic.clone());
            let (mut erasure, offsets) =
                blocking(move || surveyor.survey(&name, &selector, selection, &discard_state)).await?;
            if confirm && !erasure.losses.is_empty() {
                erasure.left = engine.carry_out(&topic, offsets).await?;
            }
            erasure.done = confirm && erasure.left.is_empty();
            Ok(erasure)
        };
        self.host.tracked(erase).await
    }

    /// The dry run, and the offsets for an amendment if one is needed. Blocks.
    fn survey(
        &self,
        topic: &str,
        selector: &Selector,
        selection: Selection,
        discard_state: &[String],
    ) -> Result<(Erasure, Option<Offsets>)> {
        let (master, found, mut losses) = (self.master(), Found::from(&selection), Vec::new());
        let (notes, damaged) = (master.notes_quoting(selector, &selection.offsets)?, master.set_aside()?);
        let from =
            |(origin, &count)| format!("{} of {topic} from {origin} would be erased", format_count(count, "record"));
        losses.extend(found.origins.iter().map(from));
        losses.extend(
            (!notes.is_empty())
                .then(|| format!("the pattern of {} would be erased", format_count(notes.len(), "exclusion"))),
        );
        // Records that a repair or retention took out of the log match nothing, yet may be elsewhere in the folder.
        losses.extend(damaged.map(|dir| format!("{} would be deleted, since it cannot be searched", dir.display())));
        if master.expired(topic)? > 0 {
            losses.push(format!(
                "all that is left of the records that retention has dropped from {topic} would be removed"
            ));
        }
        let offsets = (!losses.is_empty()).then(|| selection.offsets | notes);
        if losses.is_empty() && master.exclusions(master.head()?)?.erased(topic) > 0 {
            losses.push(format!(
                "no record matches, but whatever is left of earlier erasures in {topic} would be removed"
            ));
        }
        if !losses.is_empty() {
            self.check_all_topologies_known()?;
            for name in self.to_scrub(topic)? {
                losses.extend(self.scrub_losses(&name));
                if offsets.is_some() {
                    losses.extend(self.check_state_loss(&name, discard_state)?);
                }
            }
        }
        let mut copies = copies(&self.plans, &self.host.options.published, topic);
        let backups = backups(&*self.host.options.disk, &self.host.options.log_dir())?;
        copies.extend(backups.iter().map(|place| format!("the backup at {place}")));
        Ok((Erasure { found, losses, copies, left: BTreeMap::new(), done: false }, offsets))
    }

    /// Refuses an erasure while a stored topology is not in this program, which can therefore not scrub it. Blocks.
    fn check_all_topologies_known(&self) -> Result {
        let unknown = self.unused()?;
        if unknown.is_empty() {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "the data directory has topologies that this program lacks, and they may hold the records: {}; run the \
             erase with the binary and the --config that have them, or first delete each with `drop NAME`",
            unknown.iter().sorted().join(", ")
        )))
    }

    /// Describes what scrubbing `topology` would lose for good. Fails unless `discard_state` accepts that. Blocks.
    fn check_state_loss(&self, topology: &str, discard_state: &[String]) -> Result<Option<String>> {
        let Some(loss) = describe_erasure_loss(&self.host, self.plans.plan(topology)?)? else { return Ok(None) };
        if discard_state.iter().any(|name| name == topology) {
            return Ok(Some(loss));
        }
        Err(Error::Invalid(format!(
            "an erasure rebuilds the topologies of its topic, so {loss}; to accept that, add \
             `--discard-state {topology}` (over HTTP, `discard_state={topology}`)"
        )))
    }

    /// Returns the topologies that are left.
    async fn carry_out(&self, topic: &str, offsets: Option<Offsets>) -> Result<BTreeMap<String, String>> {
        if let Some(offsets) = offsets {
            self.amend(topic, Change::Erase(Arc::new(offsets)), "").await?;
        }
        // A topology whose folder appears after this has seen the amendment.
        let (engine, name) = (self.clone(), topic.to_owned());
        let purge = move || {
            engine.master().purge()?;
            engine.to_scrub(&name)
        };
        let topologies = blocking(purge).await?;
        let mut left = BTreeMap::new();
        for name in topologies {
            if let Err(error) = async { self.order(&name, Order::Scrub)?.await }.await {
                left.insert(name, error.to_string());
            }
        }
        let host = self.host.clone();
        match blocking(move || sweep_scratch(&host.options)).await? {
            Some(dir) => Err(Error::Unavailable(format!(
                "a `once` that is running may hold the records in {}; run the erase again when it has ended",
                dir.display()
            ))),
            None => Ok(left),
        }
    }

    /// The topologies that have run, and of which some version has read `topic`. Blocks.
    fn to_scrub(&self, topic: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for plan in self.stored()?.iter().sorted().filter_map(|name| self.plans.plan(name).ok()) {
            names.extend(fed_from(&self.host, plan)?.contains(topic).then(|| plan.name().to_owned()));
        }
        Ok(names)
    }
}

/// The topics, sinks and published views that the records of `topic` flow into, and the topologies that they came from.
fn copies<'a>(plans: &'a [Arc<Plan>], published: &BTreeSet<String>, topic: &'a str) -> Vec<String> {
    let (mut copies, mut seen, mut next) = (Vec::new(), BTreeSet::new(), vec![topic]);
    while let Some(topic) = next.pop() {
        for plan in readers(plans, topic).filter(|plan| seen.insert(plan.name())) {
            next.extend(plan.outputs());
            copies.extend(plan.outputs().map(|output| format!("the topic {output}, which {} feeds", plan.name())));
            let sinks = plan.durable().iter().filter(|bolt| matches!(bolt.logic, Logic::Sink(_)));
            copies.extend(sinks.map(|sink| format!("the destination of the sink {} of {}", sink.name, plan.name())));
            let views = plan.views().filter(|(view, _)| published.contains(*view));
            copies.extend(views.map(|(view, _)| format!("the table of {view}, until a server next publishes it")));
        }
    }
    for plan in plans.iter().filter(|plan| plan.outputs().any(|output| output == topic)) {
        let (name, inputs) = (plan.name(), plan.topics().join(", "));
        copies.push(format!("the topology {name}, which feeds {topic}, until its own records in {inputs} are erased"));
    }
    copies
}

#[cfg(test)]
mod golden {
    use super::*;
    use eyewall_golden::json;

    eyewall_golden::pin_types! {
        erasure_response: Erasure = [("struct Erasure", json!({"records": 1, "bytes": 2, "origins": {"a.log": 1},
            "below": 3, "losses": ["a"], "copies": ["b"], "left": {"c": "d"}, "done": true}))],
    }
}
