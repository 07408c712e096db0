//! Stored state that a rebuild from the master log cannot reproduce. Only a command that names the loss discards it.
//!
//! | state | is irreplaceable when |
//! | --- | --- |
//! | that of a topology with an async bolt that is not repeatable | always |
//! | the views and keyed state of a speed-only topology | retention has dropped records of a topic that it has read |
//! | a past version | retention has dropped records that it was built from |
//!
//! A topology with a batch layer and a horizon has declared that a recompute from the remaining records is correct.

use super::scrub::fed_from;
use crate::generation::{Manifest, Slot, numbers};
use crate::host::Host;
use crate::{Error, Result};
use eyewall_api::{Offset, exec::Plan};

/// Whether `plan` has views or keyed state that no recompute ever replaces.
pub(super) fn has_speed_only_state(plan: &Plan) -> bool {
    plan.speed_only() && plan.durable().iter().any(|bolt| !bolt.logic.is_sink())
}

/// Describes the records that the stored views and state include and the master log lacks, if there are any.
pub(super) fn find_missing_history(host: &Host, plan: &Plan) -> Result<Option<String>> {
    let stored = Slot::Live.peek(host, plan)?;
    let is_speed_only = has_speed_only_state(plan) || stored.as_ref().is_some_and(|stored| stored.speed_only_state);
    if !is_speed_only || stored.is_none() && numbers(host, plan)?.is_empty() {
        return Ok(None);
    }
    if plan.horizon().is_some() && stored.is_some_and(|stored| stored.log.log != host.master.identity().log) {
        return Ok(Some("the records of another master log, which retention may have dropped".into()));
    }
    for topic in fed_from(host, plan)? {
        if let below @ 1.. = host.master.expired(&topic)? {
            return Ok(Some(format!("the records of {topic} below offset {below}, which retention has dropped")));
        }
    }
    Ok(None)
}

/// Describes the expired records that the views as of `offset` need, if there are any.
pub(super) fn find_expired_input(Host { master, .. }: &Host, plan: &Plan, offset: Offset) -> Result<Option<String>> {
    let Some((horizon, time)) = plan.horizon().zip(master.time_before(offset)?) else { return Ok(None) };
    let needed = if has_speed_only_state(plan) { 0 } else { master.offset_at(time - horizon)? };
    for topic in plan.topics() {
        let below = master.expired(topic)?;
        if below > needed {
            return Ok(Some(format!("{topic} from offset {needed}, but retention has dropped it below {below}")));
        }
    }
    Ok(None)
}

/// The past versions that do not fit this code or this edition of the log, and that cannot be built again.
pub(super) fn find_irreplaceable_past_versions(host: &Host, plan: &Plan) -> Result<Vec<String>> {
    let mut names = Vec::new();
    let Some(stored) = Slot::Live.peek(host, plan)? else { return Ok(names) };
    if stored.fits(host, plan) || stored.log.log != host.master.identity().log {
        return Ok(names);
    }
    for (name, image) in stored.images.past {
        if image.boundary <= host.master.head()? && find_expired_input(host, plan, image.boundary)?.is_some() {
            names.push(name);
        }
    }
    Ok(names)
}

/// The name of an async bolt that is not repeatable, if the topology has one and has run.
fn find_unrepeatable_calls<'a>(host: &Host, plan: &'a Plan) -> Result<Option<&'a str>> {
    let Some(bolt) = plan.unrepeatable() else { return Ok(None) };
    let has_run = !numbers(host, plan)?.is_empty() || Slot::Live.peek(host, plan)?.is_some();
    Ok(has_run.then_some(bolt))
}

/// Describes the views and state that an erasure would discard for good, if there are any.
pub(crate) fn describe_erasure_loss(host: &Host, plan: &Plan) -> Result<Option<String>> {
    let name = plan.name();
    if let Some(async_bolt) = find_unrepeatable_calls(host, plan)?
        && plan.durable().iter().any(|bolt| !bolt.logic.is_sink() && bolt.name != async_bolt)
    {
        let reason = format!("the calls of {async_bolt:?} cannot be repeated");
        return Ok(Some(format!("{name} would lose all of its views and state, since {reason}")));
    }
    let records = find_missing_history(host, plan)?;
    Ok(records.map(|records| format!("{name} would lose for good what its views and state hold of {records}")))
}

/// The irreversible effects of a rebuild from the log, each as a verb phrase.
pub(crate) fn list_rebuild_losses(host: &Host, plan: &Plan) -> Result<Vec<String>> {
    let mut losses = Vec::new();
    if let Some(bolt) = find_unrepeatable_calls(host, plan)? {
        losses.push(format!("repeat all calls of its async bolt {bolt:?}"));
    }
    if let Some(records) = find_missing_history(host, plan)? {
        losses.push(format!("lose what its views and state hold of {records}"));
    }
    for name in find_irreplaceable_past_versions(host, plan)? {
        losses.push(format!("lose its past version {name}, whose records retention has dropped"));
    }
    Ok(losses)
}

/// Fails with [`Error::Broken`] if a rebuild, which is needed for `reason`, would have an irreversible effect.
pub(super) fn check_rebuild(host: &Host, plan: &Plan, reason: &str) -> Result {
    let losses = list_rebuild_losses(host, plan)?;
    if losses.is_empty() {
        return Ok(());
    }
    Err(Error::Broken(format!(
        "{reason}, and rebuilding it would {}; its state is untouched, so go back to the code and files that it had, \
         or accept that with `rebuild {}`",
        losses.join(", and "),
        plan.name()
    )))
}

/// Returns the live manifest, if there is one, as it must be stored for this code and this log. Fails with
/// [`Error::Stale`] if the topology needs a rebuild.
pub(super) fn reconcile_manifest(host: &Host, plan: &Plan, stored: Option<Manifest>) -> Result<Option<Manifest>> {
    let is_irreplaceable = || -> Result<bool> {
        Ok(find_unrepeatable_calls(host, plan)?.is_some() || find_missing_history(host, plan)?.is_some())
    };
    let Some(mut manifest) = stored else {
        return if is_irreplaceable()? { Err(Error::Stale("its manifest is missing".into())) } else { Ok(None) };
    };
    // Such state outlasts a repair or a restore. Its pipeline still verifies that the log has the acked offset.
    let identity = host.master.identity();
    if manifest.log != identity && manifest.log.log == identity.log && is_irreplaceable()? {
        manifest.log = identity;
    }
    manifest.check_fits(host, plan)?;
    if manifest.speed_only_state && !plan.speed_only() && is_irreplaceable()? {
        return Err(Error::Stale("it is no longer speed-only".into()));
    }
    manifest.speed_only_state = has_speed_only_state(plan);
    Ok(Some(manifest))
}
