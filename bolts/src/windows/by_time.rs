//! Tumbling and sliding windows by time. A tuple is merged into one pane, and a window is the merge of its panes.

use super::{Lift, Window, Windowed, merged};
use crate::outputs::{emit_late, isolated};
use eyewall_api::{Data, Either, Key, Keyed, KeyedBolt, MapState, Merge, Result, Timestamp};

pub(super) struct ByTime<K, T, M, F> {
    pub window: Window,
    /// By their start.
    pub panes: MapState<Timestamp, M>,
    pub lift: Lift<K, T, F>,
}

impl<K: Key, T: Data + Clone, M: Merge + Clone, F> KeyedBolt for ByTime<K, T, M, F>
where
    F: Fn(&T) -> M + Send + Sync + 'static,
{
    type In = T;
    type Key = K;
    type State = ();
    type Out = Either<Windowed<K, M>, T>;

    const WAITS_FOR_LATE_TUPLES: bool = true;

    #[inline]
    fn execute(&self, tuple: &T, cx: &mut Keyed<Self>) -> Result {
        let admission = self.window.admit(cx.time(), cx.watermark());
        if admission.late {
            emit_late(tuple, cx);
        }
        let Some(end) = admission.open else { return Ok(()) };
        let (pane, value) = (self.window.pane(cx.time()), self.lift.0(tuple));
        if let Some(total) = cx.map(self.panes).get_mut(&pane) {
            return total.merge(value);
        }
        cx.map(self.panes).insert(pane, value);
        cx.set_timer(end);
        Ok(())
    }

    fn on_timer(&self, end: Timestamp, cx: &mut Keyed<Self>) -> Result {
        let start = self.window.start_for_end(end);
        let (next_start, next_end) = self.window.ending_after(end);
        if let Some(value) = isolated(cx, |cx| merged(cx.map(self.panes).range(start..end).map(|(_, value)| value))) {
            cx.emit(&Either::Left(Windowed { key: cx.key(), start, end, value }));
        }
        let mut panes = cx.map(self.panes);
        while panes.pop_first_if(|&pane, _| pane < next_start.min(end)).is_some() {}
        if panes.first().is_some_and(|(&pane, _)| pane < end) {
            cx.set_timer(next_end);
        }
        Ok(())
    }

    fn settings(&self) -> String {
        format!("{} {}", self.window.settings(), M::shape().unwrap_or_default())
    }
}
