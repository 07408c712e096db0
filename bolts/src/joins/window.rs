//! Joins by window.

use super::{Pairing, Side};
use crate::Window;
use crate::outputs::{emit_late, isolated};
use eyewall_api::{Data, Either, Key, Keyed, KeyedBolt, Result, Timestamp};

pub(super) struct WindowJoin<K, A, B, F> {
    pub window: Window,
    pub left: Side<A>,
    pub right: Side<B>,
    pub pairing: Pairing<K, A, B, F>,
}

impl<K: Key, A: Data + Clone, B: Data + Clone, U: 'static, F> KeyedBolt for WindowJoin<K, A, B, F>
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
        let admission = self.window.admit(cx.time(), cx.watermark());
        if admission.late {
            emit_late(tuple, cx);
        }
        let Some(end) = admission.open else { return Ok(()) };
        *cx.state() += 1;
        let place = (cx.time(), *cx.state());
        match tuple {
            Either::Left(left) => _ = cx.map(self.left).insert(place, left.clone()),
            Either::Right(right) => _ = cx.map(self.right).insert(place, right.clone()),
        }
        cx.set_timer(end);
        Ok(())
    }

    fn on_timer(&self, end: Timestamp, cx: &mut Keyed<Self>) -> Result {
        let start = self.window.start_for_end(end);
        let (key, span, Pairing { pair, outer, .. }) = (cx.key(), (start, 0)..(end, 0), &self.pairing);
        let lefts: Vec<_> = cx.map(self.left).range(span.clone()).map(|(_, left)| left.clone()).collect();
        let rights: Vec<_> = cx.map(self.right).range(span).map(|(_, right)| right.clone()).collect();
        for left in &lefts {
            let partners = rights.iter().map(Some).chain((*outer && rights.is_empty()).then_some(None));
            for right in partners {
                isolated(cx, |_| Ok(pair(&key, left, right))).into_iter().for_each(|it| cx.emit(&Either::Left(it)));
            }
        }

        let (next_start, next_end) = self.window.ending_after(end);
        while cx.map(self.left).pop_first_if(|&(time, _), _| time < next_start).is_some() {}
        while cx.map(self.right).pop_first_if(|&(time, _), _| time < next_start).is_some() {}
        let first_left = cx.map(self.left).first().map(|(&(time, _), _)| time);
        let first_right = cx.map(self.right).first().map(|(&(time, _), _)| time);
        match first_left.into_iter().chain(first_right).min() {
            Some(first) if first < end => cx.set_timer(next_end),
            Some(_) => {}
            None => cx.clear(),
        }
        Ok(())
    }

    fn settings(&self) -> String {
        self.window.settings()
    }
}
