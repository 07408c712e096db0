//! Joins by interval. A tuple waits until the watermark has passed the last time that a partner could have.

use super::{Pairing, Side};
use crate::outputs::{emit_late, isolated};
use eyewall_api::{Data, Either, Key, Keyed, KeyedBolt, Result, Timestamp};
use std::time::Duration;

const MOMENT: Duration = Duration::from_millis(1);

pub(super) struct IntervalJoin<K, A, B, F> {
    pub before: Duration,
    pub after: Duration,
    /// Each with whether it is yet to be paired with `None`.
    pub left: Side<(A, bool)>,
    pub right: Side<B>,
    pub pairing: Pairing<K, A, B, F>,
}

impl<K: Key, A: Data + Clone, B: Data + Clone, U: 'static, F> IntervalJoin<K, A, B, F>
where
    F: Fn(&K, &A, Option<&B>) -> Option<U> + Send + Sync + 'static,
{
    /// Sets a timer for the first tuple of each side. Returns whether any tuple waits.
    fn set_timers(&self, cx: &mut Keyed<Self>) -> bool {
        let left = cx.map(self.left).first().map(|(&(time, _), _)| time + self.after);
        let right = cx.map(self.right).first().map(|(&(time, _), _)| time + self.before);
        left.into_iter().chain(right).min().inspect(|&last| cx.set_timer(last + MOMENT)).is_some()
    }
}

impl<K: Key, A: Data + Clone, B: Data + Clone, U: 'static, F> KeyedBolt for IntervalJoin<K, A, B, F>
where
    F: Fn(&K, &A, Option<&B>) -> Option<U> + Send + Sync + 'static,
{
    type In = Either<A, B>;
    type Key = K;
    /// The last turn that a tuple was given.
    type State = u64;
    type Out = Either<U, Either<A, B>>;

    const WAITS_FOR_LATE_TUPLES: bool = true;

    fn execute(&self, tuple: &Self::In, cx: &mut Keyed<Self>) -> Result {
        if cx.time() < cx.watermark() {
            emit_late(tuple, cx);
            return Ok(());
        }
        *cx.state() += 1;
        let (key, time, turn, Pairing { pair, outer, .. }) = (cx.key(), cx.time(), *cx.state(), &self.pairing);
        let mut results = Vec::new();
        match tuple {
            Either::Left(left) => {
                let near = (time - self.before, 0)..=(time + self.after, u64::MAX);
                results.extend(cx.map(self.right).range(near).map(|(at, right)| (at.0, pair(&key, left, Some(right)))));
                cx.map(self.left).insert((time, turn), (left.clone(), *outer && results.is_empty()));
            }
            Either::Right(right) => {
                let (mut lefts, mut found) = (cx.map(self.left), Vec::new());
                for (&at, (left, alone)) in lefts.range((time - self.after, 0)..=(time + self.before, u64::MAX)) {
                    results.push((at.0, pair(&key, left, Some(right))));
                    found.extend(alone.then_some(at));
                }
                found.iter().for_each(|at| _ = lefts.get_mut(at).map(|(_, alone)| *alone = false));
                cx.map(self.right).insert((time, turn), right.clone());
            }
        }
        for (other, result) in results {
            result.into_iter().for_each(|result| cx.emit_at(time.max(other), &Either::Left(result)));
        }
        self.set_timers(cx);
        Ok(())
    }

    fn on_timer(&self, at: Timestamp, cx: &mut Keyed<Self>) -> Result {
        while let Some((_, (left, alone))) = cx.map(self.left).pop_first_if(|&(time, _), _| time + self.after < at) {
            let result = isolated(cx, |cx| Ok(alone.then(|| (self.pairing.pair)(&cx.key(), &left, None)).flatten()));
            result.into_iter().for_each(|result| cx.emit(&Either::Left(result)));
        }
        while cx.map(self.right).pop_first_if(|&(time, _), _| time + self.before < at).is_some() {}
        if !self.set_timers(cx) {
            cx.clear();
        }
        Ok(())
    }

    fn settings(&self) -> String {
        format!("interval {} {}", self.before.as_millis(), self.after.as_millis())
    }
}
