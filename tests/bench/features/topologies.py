"""Topologies in Rust, each in the speed layer and as a recompute, and topologies from the config file."""

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import astuple
from pathlib import Path

import rivals
from workload import Folder

from .stage import (
    DAY,
    HOT_URL,
    HOUR,
    MINUTE,
    NAME,
    SECOND,
    Case,
    Feature,
    Outcome,
    Stage,
    ask,
    occurrences,
    outcome,
    status,
)

Reader = Callable[[Path], float]
LAYERS = {"speed layer": (["run", "--until-caught-up"], "acked"), "recompute": (["recompute"], "boundary")}
KEYS = {"url": "by URL", "user": "by user", "all": "one key"}
HOT = f"url = ({HOT_URL})"


def value(*path: str | int) -> Reader:
    def read(row: Path) -> float:
        found = json.loads(row.read_text())["value"]
        for step in path:
            found = found[step]
        return float(found)

    return read


def items(row: Path) -> float:
    """Of an array or object. The comma after the key makes up for the one that the last item lacks."""
    return occurrences(row, b",")


VALUE = value()


def through(stage: Stage, folder: Folder, layer: str, key: str, read: Reader) -> Outcome:
    words, reached = LAYERS[layer]
    timed = stage.time(folder, *words)
    # The query would catch up by itself.
    if (offset := status(folder)[reached]) < stage.count:
        sys.exit(f"it stopped at offset {offset}")
    stage.time(folder, "query", NAME, stage.hot_url if key == "url" else key, "--fold", "--format", "jsonl")
    return outcome(timed, read(stage.output) if stage.output.stat().st_size else 0)


def rust(
    name: str,
    feature: Feature,
    expect: str,
    key: str = "all",
    read: Reader = VALUE,
    tolerance: float = 0,
    log: tuple[str, str] = ("events", ""),
    layers: tuple[str, ...] = tuple(LAYERS),
) -> Iterator[Case]:
    """`key` names the row that is checked: `url` for the hottest URL's."""

    def case(layer: str) -> Case:
        def run(stage: Stage) -> Outcome:
            return through(stage, stage.reading(stage.log(*log), feature), layer, key, read)

        return Case(f"{layer}: {name}", run, expect, tolerance=tolerance)

    return map(case, layers)


def stateless() -> Iterator[Case]:
    hits = f"SELECT count(*) FROM events WHERE {HOT}"
    for name, feature, form in (
        ("plain (typed JSON, counted by URL)", "plain", "events"),
        ("decoder, dynamic JSON", "json-value", "events"),
        ("decoder, CSV", "csv", "csv"),
        ("decoder, access log", "access-log", "combined"),
        ("decoder, access log as JSON", "access-log", "events"),
        ("grouping, shuffle", "shuffle", "events"),
    ):
        yield from rust(name, Feature(feature), hits, "url", log=(form, ""))
    for name, feature, expect in (
        ("decoder, text", "text", "count_if(status = 404)"),
        ("filter, union and map", "diamond", "sum(if(status = 200, 2, 1) * bytes)"),
        ("one tuple in 25 rejected", "rejects", "count_if(status <> 404)"),
        ("async bolt that answers at once", "async", "sum(bytes)"),
    ):
        yield from rust(name, Feature(feature), f"SELECT {expect} FROM events")
    for name, job in (
        ("job, one stage", Feature("stages", size=1)),
        ("job, ten stages", Feature("stages", size=10)),
        ("job, a second pass", Feature("pass")),
        ("in_batch and in_speed", Feature("layers")),
    ):
        yield from rust(name, job, hits, "url", layers=("recompute",))


def merges() -> Iterator[Case]:
    """Those that grow with their input also get it all under one key."""
    flat, growing = ["url"], ["url", "all"]
    since_replaced = f"count_if(rowid >= (SELECT coalesce(max(rowid), 0) FROM events WHERE {HOT} AND status = 500))"
    for merge, keys, expect, read, tolerance in (
        ("Count", ["all"], "count(*)", VALUE, 0),
        ("Sum", flat, "sum(bytes)", VALUE, 0),
        ("FloatSum", flat, "sum(bytes)", VALUE, 0),
        ("Mean", flat, "avg(bytes)", VALUE, 1e-9),
        ("Min", flat, "min(bytes)", VALUE, 0),
        ("Max", flat, "max(bytes)", VALUE, 0),
        ("First", flat, "arg_min(bytes, rowid)", VALUE, 0),
        ("Last", flat, "arg_max(bytes, rowid)", VALUE, 0),
        ("TopK", flat, "max(bytes, 10)[-1]", value(-1), 0),
        ("Latest", flat, "arg_max(bytes, rowid, 10)[-1]", value(0), 0),
        ("tuple", flat, "count(*)", value(0), 0),
        ("Deletable", flat, since_replaced, VALUE, 0),
        ("Set", growing, "count(DISTINCT user)", items, 0),
        ("Vec", growing, "count(*)", items, 0),
        ("BTreeMap", growing, "count(DISTINCT user)", items, 0),
        ("Distinct", growing, "count(DISTINCT user)", VALUE, 0.04),
        ("Quantiles", growing, "count(*)", value("count"), 0),
        ("HeavyHitters", growing, f"count_if({HOT})", value(0, "at_most"), 0.05),
    ):
        for by in keys:
            sql = f"SELECT {expect} FROM events WHERE {HOT if by == 'url' else 'true'}"
            yield from rust(f"merge {merge}, {KEYS[by]}", Feature(merge, by), sql, by, read, tolerance)


def expected(feature: Feature) -> str:
    """The total of what a topology of `keyed.rs` emits."""
    key = "0" if feature.by == "all" else feature.by
    size, step, right = feature.size, feature.step or feature.size, feature.right
    watermark = f"(SELECT max(ts) - {feature.delay} FROM events)"
    keyed = f"(SELECT *, rowid AS place, {key} AS key FROM events)"
    turn = "OVER (PARTITION BY key ORDER BY place)"
    sides = f"(FROM {keyed} WHERE status < {right}) l LEFT JOIN (FROM {keyed} WHERE status >= {right}) r"
    # With one key, an equality would have DuckDB try every pair.
    same = "true" if feature.by == "all" else "l.key = r.key"
    paired = "true" if feature.name.startswith("left") else "r.ts IS NOT NULL"
    match feature.name:
        case "value" | "list" | "record-key":
            return f"SELECT sum(n * (n + 1) // 2) FROM (SELECT count(*) AS n FROM {keyed} GROUP BY key)"
        case "map":
            return f"SELECT count(DISTINCT (key, user)) FROM {keyed}"
        case "timers":
            return f"SELECT count(DISTINCT (key, ts)) FROM {keyed} WHERE ts + {size} <= {watermark}"
        case "expiring-keys" | "expiring-map":
            gaps = f"SELECT ts - lag(ts) OVER (PARTITION BY key, user ORDER BY ts) AS gap FROM {keyed}"
            return f"SELECT count_if(gap IS NULL OR gap > {size + feature.delay}) FROM ({gaps})"
        case "reduce" | "global":
            return f"SELECT sum(running) FROM (SELECT sum(bytes) {turn} AS running FROM {keyed})"
        case "tumbling" | "sliding":
            return f"SELECT sum(least({size // step}, greatest(0, {watermark} // {step} - ts // {step}))) FROM events"
        case "days":
            return f"SELECT count_if((ts + {HOUR}) // {DAY} < ({watermark} + {HOUR}) // {DAY}) FROM events"
        case "months":
            # The events begin with a year in UTC, and so five hours before the end of a month in New York.
            return f"SELECT count_if(ts < (SELECT min(ts) // {DAY} * {DAY} + {5 * HOUR} FROM events)) FROM events"
        case "window-of-sets":
            closed = f"ts // {size} < {watermark} // {size}"
            return f"SELECT count(DISTINCT (key, ts // {size}, user)) FROM {keyed} WHERE {closed}"
        case "session":
            gaps = f"SELECT ts, lead(ts) OVER (PARTITION BY key ORDER BY ts) - ts AS gap FROM {keyed}"
            return f"SELECT count_if((gap IS NULL OR gap >= {size}) AND ts + {size} <= {watermark}) FROM ({gaps})"
        case "count":
            turns = f"SELECT row_number() {turn} AS n FROM {keyed}"
            return f"SELECT sum(least({size}, n)) FROM ({turns}) WHERE n % {step} = 0"
        case "window-join" | "left-window-join":
            on = f"{same} AND l.ts // {size} = r.ts // {size}"
            return f"SELECT count(*) FROM {sides} ON {on} WHERE {paired} AND l.ts // {size} < {watermark} // {size}"
        case "interval-join" | "left-interval-join":
            on = f"{same} AND r.ts BETWEEN l.ts - {size} AND l.ts + {size}"
            emitted = f"{paired} AND (r.ts IS NOT NULL OR l.ts + {size} < {watermark})"
            return f"SELECT count(*) FROM {sides} ON {on} WHERE {emitted}"
        case _:  # The joins with a table, and the broadcast.
            table = f"SELECT key, min(place) AS since FROM {keyed} WHERE status >= {right} GROUP BY key"
            kind = "ANTI" if feature.name.startswith("left") else "SEMI"
            joined = f"{keyed} l {kind} JOIN ({table}) r ON {same} AND since < place"
            return f"SELECT count(*) FROM {joined} WHERE status < {right}"


def ticks(layer: str) -> Case:
    """Each tick hands on a key's count. One more record moves the log's clock past the last of the others."""

    def run(stage: Stage) -> Outcome:
        folder, last = stage.changing(stage.log(), Feature("ticks", size=10)), stage.bench.scratch / "last"
        last.write_text('{"ts":0,"url":"/","user":"last","status":200,"bytes":0}\n')
        ask(folder, "ingest", "access", last)
        return through(stage, folder, layer, "all", VALUE)

    return Case(f"{layer}: state, ticks, by URL", run)


def keyed() -> Iterator[Case]:
    for name, feature in (
        ("state, value", Feature("value", "user")),
        ("state, map", Feature("map")),
        ("state, map", Feature("map", "all")),
        ("state, list", Feature("list", "user")),
        ("state, list", Feature("list", "all")),
        ("state, timers of a minute", Feature("timers", "user", MINUTE)),
        ("state, timers of a day", Feature("timers", "all", DAY)),
        ("state, expiring keys", Feature("expiring-keys", "user", 30 * MINUTE)),
        ("state, expiring map", Feature("expiring-map", "all", 30 * MINUTE)),
        ("reduce", Feature("reduce", "user")),
        ("grouping, global", Feature("global", "all")),
        ("grouping, broadcast", Feature("broadcast")),
        ("window, tumbling minutes", Feature("tumbling", "url", MINUTE)),
        ("window, tumbling minutes with late tuples", Feature("tumbling", "url", MINUTE, delay=0)),
        ("window, days of a zone", Feature("days")),
        ("window, months of a zone", Feature("months")),
        ("window, days of a Set", Feature("window-of-sets", "all", DAY)),
        ("window, sliding with 4 panes", Feature("sliding", "url", HOUR, 15 * MINUTE)),
        ("window, sliding with 600 panes", Feature("sliding", "all", 10 * MINUTE, SECOND)),
        ("window, sessions", Feature("session", "user", 30 * MINUTE)),
        ("window, sessions held for a day", Feature("session", "all", 100, delay=DAY)),
        ("window, each 10 tuples", Feature("count", "url", 10, 10)),
        ("window, last 100 tuples after each", Feature("count", "all", 100, 1)),
        ("join, window", Feature("window-join", "user", 10 * MINUTE)),
        ("join, left, window of a day", Feature("left-window-join", "all", DAY, right=600)),
        ("join, interval held for a day", Feature("interval-join", "all", 100, delay=DAY)),
        ("join, left, interval", Feature("left-interval-join", "user", MINUTE)),
        ("join, table", Feature("table-join", "user")),
        ("join, left, table", Feature("left-table-join")),
    ):
        tolerance = 0.01 if feature.name.startswith("expiring") else 0
        yield from rust(f"{name}, {KEYS[feature.by]}", feature, expected(feature), tolerance=tolerance)
    yield from map(ticks, LAYERS)
    feature = Feature("record-key", "user")
    yield from rust("grouping, record key", feature, expected(feature), log=("events", "[topics.access]\nkey = 'user'"))


def in_flink() -> Iterator[Case]:
    """The costliest of `keyed`, with Flink's state on the heap. It closes all windows when its input ends."""

    def case(name: str, feature: Feature, expect: str) -> Case:
        def run(stage: Stage) -> Outcome:
            timed = rivals.measure("flink-hashmap-feature", " ".join(map(str, astuple(feature))), stage.file)
            return outcome(timed, float(timed.said["total"]))

        return Case(f"Flink, for comparison: {name}, {KEYS[feature.by]}", run, expect)

    for feature in (Feature("map"), Feature("map", "all")):
        yield case("state, map", feature, expected(feature))
    times = "SELECT {} * count(*) FROM events".format
    yield case("window, tumbling minutes", Feature("tumbling", "url", MINUTE), times(1))
    yield case("window, sliding with 4 panes", Feature("sliding", "url", HOUR, 15 * MINUTE), times(4))
    yield case("join, left, window of a day", Feature("left-window-join", "all", DAY, right=600), times(1))


def declared(
    name: str, settings: str, expect: str, read: Reader = VALUE, tolerance: float = 0, form: str = "events"
) -> Case:
    topic = {"events": "'json'\ntime = 'ts'", "csv": "'csv'", "combined": "'access-log'"}[form]
    config = f"[topics.access]\nformat = {topic}\n[views.{NAME}]\ntopic = 'access'\nkey = ['url']\n{settings}"

    def run(stage: Stage) -> Outcome:
        return through(stage, stage.reading(stage.log(form), None, config), "speed layer", "url", read)

    return Case(f"config: {name}", run, f"SELECT {expect} FROM events WHERE {HOT}", tolerance=tolerance)


def from_the_config() -> Iterator[Case]:
    for aggregate, expect, read, tolerance in (
        ("count", "count(*)", VALUE, 0),
        ("count(user)", "count(user)", VALUE, 0),
        ("sum(bytes)", "sum(bytes)", VALUE, 0),
        ("mean(bytes)", "avg(bytes)", VALUE, 1e-9),
        ("min(bytes)", "min(bytes)", VALUE, 0),
        ("max(bytes)", "max(bytes)", VALUE, 0),
        ("quantiles(bytes)", "count(*)", value("count"), 0),
        ("distinct(user)", "count(DISTINCT user)", VALUE, 0.04),
        ("first(bytes)", "arg_min(bytes, rowid)", VALUE, 0),
        ("last(bytes)", "arg_max(bytes, rowid)", VALUE, 0),
    ):
        yield declared(aggregate, f"values = ['{aggregate}']", expect, read, tolerance)
    yield declared("three values", "values = ['count', 'sum(bytes)', 'max(status)']", "sum(bytes)", value(1))
    for name, settings, passes in (
        ("where equal", "where.status = 200", "status = 200"),
        ("where one of", "where.status = [200, 500]", "status IN (200, 500)"),
        ("where not", "where.status.not = 404", "status <> 404"),
        ("where above", "where.bytes.above = 1000", "bytes > 1000"),
        ("where matches", "where.user.matches = '[1-9]$'", "user NOT LIKE '%0'"),
        ("where present", "where.user.present = true", "true"),
        ("buckets of an hour", "bucket = '1h'", "true"),
        ("buckets of a zone's days", "bucket = 'day'\nzone = 'Europe/Oslo'", "true"),
    ):
        yield declared(name, f"values = ['count']\n{settings}", f"count_if({passes})")
    yield declared("count, of CSV", "values = ['count']", "count(*)", form="csv")
    yield declared("count, of an access log", "values = ['count']", "count(*)", form="combined")


CASES = [*stateless(), *merges(), *keyed(), *in_flink(), *from_the_config()]
