//! State, groupings, windows and joins. Each emits numbers, whose total shows that it did its work.

use crate::{Event, Feature, events, total};
use eyewall::prelude::*;
use std::{collections::BTreeMap, time::Duration};

type Step = fn(&Stateful, &Event, &mut Keyed<Stateful>) -> u64;

struct Stateful {
    step: Step,
    users: MapState<Str, ()>,
    sizes: ListState<u64>,
    span: Duration,
    tick: Option<Duration>,
}

impl KeyedBolt for Stateful {
    type In = Event;
    type Key = Str;
    type State = u64;
    type Out = u64;

    fn execute(&self, event: &Event, cx: &mut Keyed<Self>) -> Result {
        let number = (self.step)(self, event, cx);
        cx.emit(&number);
        Ok(())
    }

    fn on_timer(&self, _: Timestamp, cx: &mut Keyed<Self>) -> Result {
        cx.emit(&1);
        Ok(())
    }

    fn tick(&self) -> Option<Duration> {
        self.tick
    }

    fn on_tick(&self, _: Timestamp, cx: &mut Keyed<Self>) -> Result {
        let count = *cx.state();
        cx.emit(&count);
        cx.clear();
        Ok(())
    }
}

impl Stateful {
    fn count(&self, _: &Event, cx: &mut Keyed<Self>) -> u64 {
        *cx.state() += 1;
        *cx.state()
    }

    fn hold(&self, event: &Event, cx: &mut Keyed<Self>) -> u64 {
        self.count(event, cx);
        0
    }

    fn is_first(&self, event: &Event, cx: &mut Keyed<Self>) -> u64 {
        (self.count(event, cx) == 1).into()
    }

    fn is_new_user(&self, event: &Event, cx: &mut Keyed<Self>) -> u64 {
        cx.map(self.users).insert(event.user.clone(), ()).is_none().into()
    }

    fn push(&self, event: &Event, cx: &mut Keyed<Self>) -> u64 {
        let mut sizes = cx.list(self.sizes);
        sizes.push(event.bytes);
        sizes.len() as u64
    }

    fn set_timer(&self, _: &Event, cx: &mut Keyed<Self>) -> u64 {
        cx.set_timer(cx.time() + self.span);
        0
    }
}

fn add_bytes(sum: &mut Event, event: &Event) -> Result {
    sum.bytes += event.bytes;
    Ok(())
}

pub fn describe(t: &Topology, feature: &Feature) -> Option<()> {
    let (&Feature { by, size, step, delay, right, .. }, span) = (feature, feature.span());
    let all = events(t).event_time(|event| event.ts, Duration::from_millis(delay));
    let side = |is_right: bool| all.filter(move |event| (event.status >= right) == is_right);
    let [grouped, lefts, rights] = [None, Some(false), Some(true)].map(|is_right| {
        move || is_right.map_or(all, side).group(move |event, groups| groups.add(by.key(event), event))
    });
    let table = || side(true).group(move |event, groups| groups.add(by.key(event), &Some(event.bytes)));
    let bolt = |step: Step| Stateful { step, users: t.map_state(), sizes: t.list_state(), span, tick: None };
    let windowed = |window| {
        let Timed { results, late } = grouped().window("window", window, |_| Count(1));
        results.map(|result| result.value.0).union(late.map(|_| 1))
    };
    let within = || match feature.name.contains("interval") {
        true => Within::Interval { before: span, after: span },
        false => Window::tumbling(span).into(),
    };
    total(match &*feature.name {
        "value" => grouped().bolt("state", bolt(Stateful::count)),
        "map" => grouped().bolt("state", bolt(Stateful::is_new_user)),
        "list" => grouped().bolt("state", bolt(Stateful::push)),
        "timers" => grouped().bolt("state", bolt(Stateful::set_timer)),
        "ticks" => grouped().bolt("state", Stateful { tick: Some(span), ..bolt(Stateful::hold) }),
        "expiring-keys" => grouped().expiring(span).bolt("state", bolt(Stateful::is_first)),
        "expiring-map" => {
            let users = t.map_state().expiring(span);
            grouped().bolt("state", Stateful { users, ..bolt(Stateful::is_new_user) })
        }
        "record-key" => all.group_by_record_key().bolt("state", bolt(Stateful::count)),
        "reduce" => grouped().reduce("reduce", add_bytes).map(|sum| sum.bytes),
        "global" => all.global().reduce("reduce", add_bytes).map(|sum| sum.bytes),
        "broadcast" => {
            let changes = side(true).map(move |event| (Str::from(by.key(event)), Some(event.bytes)));
            side(false).lookup("lookup", changes, move |event, table: &BTreeMap<Str, u64>, out| {
                out.emit(&u64::from(table.contains_key(by.key(event))));
                Ok(())
            })
        }
        "tumbling" => windowed(Window::tumbling(span)),
        "sliding" => windowed(Window::sliding(span, Duration::from_millis(step))),
        "days" => windowed(Window::days(t, "Europe/Oslo")),
        "months" => windowed(Window::months(t, "America/New_York")),
        "window-of-sets" => {
            let users = grouped().window("window", Window::tumbling(span), |event| Set::of(event.user.clone()));
            users.results.map(|result| result.value.count() as u64)
        }
        "session" => grouped().session_window("window", span, |_| Count(1)).results.map(|_| 1),
        "count" => grouped().count_window("window", size, step, |_| Count(1)).map(|result| result.value.0),
        "window-join" | "interval-join" => lefts().join("join", rights(), within(), |_, _, _| 1).results,
        "left-window-join" | "left-interval-join" => lefts().left_join("join", rights(), within(), |_, _, _| 1).results,
        "table-join" => lefts().join_table("join", table(), |_, _, _| 1),
        "left-table-join" => lefts().left_join_table("join", table(), |_, _, value| value.is_none().into()),
        _ => return None,
    });
    Some(())
}
