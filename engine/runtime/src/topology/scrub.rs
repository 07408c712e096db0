//! After an erasure: getting rid of all that a topology has made of the erased records.
//!
//! Which tuples those are cannot be told, since windows and joins mix records. So the generation is recomputed, and
//! older images go. Sinks' backlogs are emptied, and the new generation fills them again from where they began, which
//! is before their staged tuples. The work is noted as done only at its end, and every step can be repeated.

use super::controls::Controls;
use super::supervisor::{Live, Supervisor};
use crate::generation::{Images, Manifest, Slot, numbers};
use crate::host::Host;
use crate::sinks::{
    Backlog, DeadLetterStore, discard_staged_tuples, flush_staged_tuples, read_scrubbed_offset, scrub_dead_letters,
    sinks_of, write_scrubbed_offset,
};
use crate::{Error, Result};
use eyewall_api::{Offset, exec::Plan};
use eyewall_log::{IoContext, create_dirs};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// How long it waits for sinks to deliver, and for readers to let go of old files.
const PATIENCE: Duration = Duration::from_secs(60);

/// To be called before anything is made of them, since backlogs and prepared versions outlast a change of topics.
pub(super) fn note_topics(host: &Host, plan: &Plan) -> Result {
    let dir = host.dir_of(plan.name()).join("topics");
    Ok(plan.topics().try_for_each(|topic| create_dirs(&*host.options.disk, &dir.join(topic)))?)
}

/// The topics that any version of the topology has read.
pub(crate) fn fed_from(host: &Host, plan: &Plan) -> Result<BTreeSet<String>> {
    let noted = host.names_in(&host.dir_of(plan.name()).join("topics"))?;
    Ok(noted.into_iter().chain(plan.topics().map(Into::into)).collect())
}

pub(super) fn erased(host: &Host, plan: &Plan) -> Result<Offset> {
    let exclusions = host.master.exclusions(host.master.head()?)?;
    Ok(fed_from(host, plan)?.iter().map(|topic| exclusions.erased(topic)).max().unwrap_or(0))
}

/// What the next scrub destroys, besides what it makes again.
pub(crate) fn losses(host: &Host, plan: &Plan) -> Vec<String> {
    let (name, Ok(Some(Manifest { images, .. }))) = (plan.name(), Slot::Live.peek(host, plan)) else {
        return Vec::new();
    };
    let effect = if plan.unrepeatable().is_some() { "restart with no views or state" } else { "be recomputed" };
    let mut losses = vec![format!("{name} would {effect}")];
    losses.extend(images.previous.map(|_| format!("{name} could no longer be rolled back")));
    losses.extend(images.candidate.map(|_| format!("{name} would lose its candidate")));
    losses
        .extend(Slot::Next.peek(host, plan).ok().flatten().map(|_| format!("{name} would lose its prepared version")));
    losses.extend(images.past.keys().map(|past| format!("{name} would lose its past version {past}")));
    let stray =
        |dir: &std::path::PathBuf| format!("{}, of a sink that {name} no longer has, would be deleted", dir.display());
    losses.extend(Backlog::strays(host, plan).unwrap_or_default().iter().map(stray));
    for sink in sinks_of(plan) {
        let directory = Backlog::directory(&host.dir_of(name), sink);
        let store = DeadLetterStore::new(host.options.disk.clone(), &directory, Default::default());
        if store.list_pages().is_ok_and(|pages| !pages.is_empty()) {
            losses.push(format!(
                "the dead letters of the sink {} of {name} would lose each tuple that may hold erased or excluded records",
                sink.name
            ));
        }
    }
    losses
}

impl Supervisor {
    /// After a failure, `live` is as it was, or else has ended and is to be started again.
    pub(super) async fn scrub(&mut self, live: &mut Live) -> Result {
        self.scrub_and_deliver(live, self.delivers()).await
    }

    /// The same for an erasure that waits for it. Tuples that cannot be made again are delivered, even with no server.
    pub(super) async fn scrub_on_request(&mut self, live: &mut Live) -> Result {
        self.scrub_and_deliver(live, true).await
    }

    async fn scrub_and_deliver(&mut self, live: &mut Live, deliver: bool) -> Result {
        let erased = self.job(erased).await?;
        if erased <= self.controls.scrubbed {
            return Ok(());
        }
        let is_old = live.manifest.excluded < erased;
        let renewed = match self.plan.unrepeatable() {
            Some(_) if is_old => self.forget_everything(live, deliver).await,
            None if self.must_rebuild_for_erasure(&live.manifest, erased).await? => self.make_again(live).await,
            _ => self.release_waiting_sinks(live, erased).await,
        };
        renewed?;
        let remove_others = self.job(|host, plan| {
            for dir in Backlog::strays(host, plan)? {
                host.options.disk.remove_dir(&dir).during("delete", &dir)?;
            }
            Slot::Next.remove(host, plan)
        });
        remove_others.await?;
        self.amend(live, |images| images.retain(|image| image.excluded >= erased)).await?;

        self.audit = None;
        let started = Instant::now();
        while let Some(old) =
            self.job(numbers).await?.into_iter().find(|&it| !live.manifest.numbers().any(|kept| kept == it))
        {
            let name = self.plan.name();
            self.wait(started, format!("a query, or `prepare`, still has generation {old} of {name} open")).await?;
            self.retire_all_but(&live.pipeline.generation, &live.manifest).await?;
        }
        let controls = Controls { scrubbed: erased, ..self.controls };
        self.job(move |host, plan| controls.save(host, plan)).await.map(|()| self.controls = controls)
    }

    async fn wait(&self, started: Instant, reason: String) -> Result {
        if started.elapsed() > PATIENCE {
            return Err(Error::Unavailable(format!("{reason}; run the erase again later")));
        }
        self.host
            .stopping
            .run_until_cancelled(tokio::time::sleep(Duration::from_millis(20)))
            .await
            .ok_or(Error::Stopped)
    }

    /// Closes the sinks, deletes their staged tuples, changes their backlogs' files, scrubs their dead letters, and opens
    /// them again. No pipeline may be feeding them.
    async fn change_backlogs(
        &mut self,
        change: fn(&eyewall_log::Folder) -> eyewall_log::Result<()>,
        deliver: bool,
    ) -> Result {
        let files = |backlog: &Backlog| (backlog.bolt, backlog.log.folder().clone(), backlog.dead_letters.clone());
        let sink_files: Vec<_> = self.sinks.backlogs.iter().map(files).collect();
        self.sinks.close().await;
        let exclusions = self.job(|host, _| Ok(host.master.exclusions(Offset::MAX)?)).await?;
        discard_staged_tuples(&self.host, &self.plan, self.job(erased).await?).await?;
        let scrub_files = self.job(move |host, plan| {
            let mut expired_offset = 0;
            for topic in fed_from(host, plan)? {
                expired_offset = expired_offset.max(host.master.expired(&topic)?);
            }
            for (bolt, folder, dead_letters) in &sink_files {
                change(folder)?;
                scrub_dead_letters(dead_letters, &exclusions, expired_offset)?;
                write_scrubbed_offset(host, plan, &plan.durable()[*bolt], exclusions.last_erasure())?;
            }
            Ok(())
        });
        scrub_files.await?;
        self.open_sinks(deliver).await
    }

    /// For a generation that already obeys the erasure. Its sinks may still wait for their scrub.
    async fn release_waiting_sinks(&mut self, live: &mut Live, erased: Offset) -> Result {
        let read_offsets = self.job(|host, plan| {
            sinks_of(plan).map(|sink| read_scrubbed_offset(host, plan, sink)).collect::<Result<Vec<_>>>()
        });
        if read_offsets.await?.into_iter().flatten().all(|scrubbed_offset| scrubbed_offset >= erased) {
            return Ok(());
        }
        live.pipeline.stop().await?;
        self.change_backlogs(|_| Ok(()), self.delivers()).await?;
        self.restart_with(live, self.controls).await
    }

    async fn make_again(&mut self, live: &mut Live) -> Result {
        let fresh = |live: &Live, image| Images {
            own: Some(image),
            past: live.manifest.images.past.clone(),
            ..Images::default()
        };
        if !self.sinks.backlogs.is_empty() {
            live.pipeline.stop().await?;
            self.change_backlogs(eyewall_log::Folder::rewind, self.delivers()).await?;
            live.pipeline = self.follow_aside(live.pipeline.generation.clone(), 0, self.tasks()).await?;
            self.show(live);
            let start = self.sinks.backlogs.iter().map(|Backlog { log, .. }| log.end()).min().unwrap_or(0);
            match self.in_turn(live, true, self.build_and_catch_up(live, async { Ok(start) })).await {
                Ok((built, next)) => {
                    let images = fresh(live, built.image);
                    self.swap_in(live, built, next, images).await?
                }
                // It feeds no sink, so it must not go on.
                Err(error) => return live.pipeline.stop().await.and(Err(error)),
            }
        }
        let (built, next) = self.in_turn(live, true, self.build_and_catch_up(live, self.boundary(live))).await?;
        let images = fresh(live, built.image);
        self.swap_in(live, built, next, images).await
    }

    /// Tuples that cannot be made again have to be delivered before they can go.
    async fn forget_everything(&mut self, live: &mut Live, deliver: bool) -> Result {
        let name = self.plan.name().to_owned();
        let holding = |sink: &str| format!("sink {sink} of {name} may hold tuples that cannot be made again");
        if let Some(sink) = self.sinks.statuses.first().filter(|_| !deliver) {
            return Err(Error::Unavailable(format!("{}; run the erase again", holding(&sink.lock().name))));
        }
        live.pipeline.reach(live.pipeline.recovered).await?;
        live.pipeline.stop().await?;
        // Delivery leaves out the tuples of the erased records, also those that were staged.
        self.change_backlogs(|_| Ok(()), true).await?;
        let (started, acked) = (Instant::now(), live.pipeline.acked());
        while let Some(sink) =
            self.sinks.statuses.iter().map(|it| it.lock().clone()).find(|it| it.delivered < Some(acked))
        {
            self.wait(started, format!("{}, and has not delivered them", holding(&sink.name))).await?;
        }
        flush_staged_tuples(&self.host, &self.plan).await?;
        self.change_backlogs(eyewall_log::Folder::blank, self.delivers()).await?;
        self.start_afresh(live).await
    }
}
