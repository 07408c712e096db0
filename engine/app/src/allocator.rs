//! The process's allocator. Turn the `mimalloc` feature off to choose your own.

use crate::http::Api;
use eyewall_runtime::{State, Status, TopologyStatus};
use mimalloc::sys::mi_option_purge_delay;
use rustix::thread::{disable_transparent_huge_pages, transparent_huge_pages_are_disabled};
use std::{ffi::c_long, sync::Arc, time::Duration};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const LOAD_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Fewer records than this in one interval gain no measurable time from huge pages.
const BULK_RECORD_COUNT: u64 = 100_000;

/// Freed memory is kept for a second, which is faster, but can be more than a small budget has to spare. And
/// the kernel fills freed pages in again to make huge ones, which in the end doubles a small heap.
pub(crate) fn fit(memory_bytes: usize) {
    if memory_bytes < 256 << 20 {
        mimalloc::option_set(mi_option_purge_delay, 0);
        disable_transparent_huge_pages(true).ok();
        #[cfg(target_env = "gnu")]
        fix_mmap_threshold();
    }
}

/// RocksDB allocates through glibc, which raises its `mmap` threshold to the largest block that was freed, and then
/// retains such blocks. With values of 8 MiB that is a quarter of the process's peak memory.
#[cfg(target_env = "gnu")]
#[expect(unsafe_code, reason = "glibc has no other interface to this setting")]
fn fix_mmap_threshold() {
    // SAFETY: `mallopt` takes two integers by value, and locks the main arena while it stores the setting.
    unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20) };
}

/// Uses transparent huge pages and delayed purging only while the server has bulk work, which they speed up. Under a
/// light load, both keep freed memory resident, and RSS would drift to several times the heap.
///
/// Both are off when this returns, and restored when the future is dropped. Does nothing if huge pages were disabled
/// already.
pub(crate) fn tune_for_load(api: Arc<Api>) -> impl Future<Output = ()> {
    let tuning = (transparent_huge_pages_are_disabled() == Ok(false)).then(Tuning::new);
    async move {
        let Some(tuning) = tuning else { return };
        let mut previous_head = None;
        loop {
            let api = api.clone();
            if let Ok(Ok(status)) = tokio::task::spawn_blocking(move || api.own_status()).await {
                let appended_count =
                    previous_head.replace(status.head).map_or(0, |head| status.head.saturating_sub(head));
                tuning.set_bulk_mode(appended_count.max(count_pending_records(&status)) >= BULK_RECORD_COUNT);
            }
            tokio::time::sleep(LOAD_CHECK_INTERVAL).await;
        }
    }
}

/// Switches the allocator out of bulk mode, which is its default, until dropped.
struct Tuning {
    bulk_purge_delay: c_long,
}

impl Tuning {
    fn new() -> Self {
        let tuning = Self { bulk_purge_delay: mimalloc::option_get(mi_option_purge_delay) };
        tuning.set_bulk_mode(false);
        tuning
    }

    fn set_bulk_mode(&self, is_bulk: bool) {
        mimalloc::option_set(mi_option_purge_delay, if is_bulk { self.bulk_purge_delay } else { 0 });
        disable_transparent_huge_pages(!is_bulk).ok();
    }
}

impl Drop for Tuning {
    fn drop(&mut self) {
        self.set_bulk_mode(true);
    }
}

/// The longest backlog that a speed layer or a recompute is working through.
fn count_pending_records(status: &Status) -> u64 {
    let count_records = |topology: &TopologyStatus| {
        let is_following = matches!(topology.state, State::Recovering | State::Rebuilding | State::Running);
        let recompute_count = topology.recomputing.map_or(0, |recompute| recompute.boundary);
        if is_following { topology.lag.max(recompute_count) } else { recompute_count }
    };
    status.topologies.iter().map(count_records).max().unwrap_or(0)
}
