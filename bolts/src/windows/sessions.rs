//! Session windows.
//!
//! A session's timer is not moved when the session grows. When it fires too early, it is set again.

use super::{Lift, Windowed};
use crate::outputs::emit_late;
use eyewall_api::{Data, Either, Key, Keyed, KeyedBolt, MapState, Merge, Result, Timestamp};
use std::time::Duration;

pub(super) struct Sessions<K, T, M, F> {
    pub gap: Duration,
    /// Each one's end and value, by its start. They do not overlap.
    pub open: MapState<Timestamp, (Timestamp, M)>,
    pub lift: Lift<K, T, F>,
}

impl<K: Key, T: Data + Clone, M: Merge, F: Fn(&T) -> M + Send + Sync + 'static> KeyedBolt for Sessions<K, T, M, F> {
    type In = T;
    type Key = K;
    type State = ();
    type Out = Either<Windowed<K, M>, T>;

    const WAITS_FOR_LATE_TUPLES: bool = true;

    #[inline]
    fn execute(&self, tuple: &T, cx: &mut Keyed<Self>) -> Result {
        let (time, reach, behind) = (cx.time(), cx.time() + self.gap, cx.time() < cx.watermark());
        let mut open = cx.map(self.open);
        let (mut around, mut next) = (None, None);
        for (&start, _) in open.range(..reach).rev().take_while(|(_, (end, _))| *end > time) {
            *if start <= time { &mut around } else { &mut next } = Some(start);
        }
        // Unless it is within an open session, it may belong to one that has closed.
        if behind && around.is_none() {
            emit_late(tuple, cx);
            return Ok(());
        }
        let next = next.and_then(|start| open.remove(&start));
        let (alone, value) = (next.is_none(), self.lift.0(tuple));
        let (end, value) = match next {
            Some((end, mut total)) => total.merge(value).map(|()| (end, total))?,
            None => (reach, value),
        };
        if let Some((last, total)) = around.and_then(|start| open.get_mut(&start)) {
            *last = end.max(*last);
            return total.merge(value);
        }
        open.insert(time, (end, value));
        if alone {
            cx.set_timer(end);
        }
        Ok(())
    }

    fn on_timer(&self, at: Timestamp, cx: &mut Keyed<Self>) -> Result {
        while let Some((start, (end, value))) = cx.map(self.open).pop_first_if(|_, &(end, _)| end <= at) {
            cx.emit(&Either::Left(Windowed { key: cx.key(), start, end, value }));
        }
        let first_end = cx.map(self.open).first().map(|(_, &(end, _))| end);
        first_end.inspect(|&end| cx.set_timer(end));
        Ok(())
    }

    fn settings(&self) -> String {
        format!("sessions {} {}", self.gap.as_millis(), M::shape().unwrap_or_default())
    }
}
