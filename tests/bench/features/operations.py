"""The operator's orders that change something, as commands and over HTTP, each on a copy of a data folder."""

import json
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from connectors import JSON
from workload import Folder

from .stage import (
    HOUR,
    HOURS,
    NAME,
    RECORD,
    Case,
    Feature,
    Outcome,
    Stage,
    Unit,
    ask,
    logged,
    occurrences,
    outcome,
    status,
    total,
)

Check = Callable[[Stage, Folder], float]
MISSING = """access --matching "status":404"""
FOUND = "SELECT count_if(status <> 404) FROM events"
FIRST_HALF = "SELECT (count(*) + 1) // 2 FROM events"
CATCH_UP = "run --until-caught-up"
ORDER = f"/v1/topologies/{NAME}"
MISSING_OVER_HTTP = "matching=%22status%22:404"


def operation(
    name: str,
    script: list[str],
    check: Check,
    expect: str = RECORD.count,
    feature: Feature | None = HOURS,
    config: str = "",
    unit: Unit = RECORD,
    request: str = "",
) -> Iterator[Case]:
    """Only the script's last command is timed, and then the `request` that does the same in a server.

    `HOURS` starts with its view built, and any other with only a log.
    """

    def set_up(stage: Stage, built: Path) -> tuple[Folder, list[str]]:
        shutil.rmtree(stage.bench.scratch / "place", ignore_errors=True)
        folder = stage.changing(built if feature is HOURS else stage.log(), feature, config)
        *before, last = [line.format(half=stage.count // 2).split() for line in script]
        for words in before:
            ask(folder, *words)
        return folder, last

    def as_command(stage: Stage) -> Outcome:
        folder, words = set_up(stage, stage.built)
        return outcome(stage.time(folder, *words), check(stage, folder))

    def over_http(stage: Stage) -> Outcome:
        (folder, _), (method, path) = set_up(stage, stage.settled), request.format(half=stage.count // 2).split()
        with folder.server() as server:
            while any(it["state"] == "recovering" for it in server.ask("/v1/status")["topologies"]):
                time.sleep(0.01)
            return outcome(stage.fetch(server, path, None if method == "GET" else b"", method), check(stage, folder))

    yield Case(f"command: {name}", as_command, expect, unit)
    if request:
        yield Case(f"HTTP: {name}", over_http, expect, unit)


def in_view(*words: str) -> Check:
    return lambda _, folder: total(folder, *words)


def in_status(field: str) -> Check:
    return lambda _, folder: float(status(folder)[field])


def said(before: str, field: str) -> Check:
    """The number that a command printed after that word, or that field of an answer."""

    def check(stage: Stage, _: Folder) -> float:
        text = stage.output.read_text()
        return float(
            json.loads(text)[field] if text[0] == "{" else text.split(f"{before} ")[-1].split()[0].rstrip(";,")
        )

    return check


def lines(stage: Stage, _: Folder) -> float:
    return occurrences(stage.output)


def dropped(stage: Stage, folder: Folder) -> float:
    stage.time(folder, "log", "cat", "access")
    return stage.count - lines(stage, folder)


def sent_again(stage: Stage, _: Folder) -> float:
    """They wait in the sink's hidden folder, as its next file."""
    return sum(map(occurrences, stage.bench.scratch.glob("place/**/*jsonl"))) - stage.count


def restore(stage: Stage) -> Outcome:
    place = stage.bench.scratch / "restored-from"
    shutil.rmtree(place, ignore_errors=True)
    ask(stage.changing(stage.log(), HOURS), "backup", "to", place)
    folder = stage.folder(HOURS)
    return outcome(stage.time(folder, "restore", place), logged(folder))


def prepare(stage: Stage) -> Outcome:
    folder = stage.changing(stage.built, Feature("plain"))
    timed = stage.time(folder, "prepare", NAME, "--no-follow")
    # Without this manifest, the query would rebuild the view by itself.
    prepared = (folder.data / "topologies" / NAME / "next").exists()
    return outcome(timed, prepared and total(folder, "--layer", "batch"))


def generations() -> Iterator[Case]:
    candidate, batch = [f"log exclude {MISSING}", "recompute --no-promote"], in_view("--layer", "batch")
    changed = f"SELECT count(DISTINCT (url, ts // {HOUR})) FROM events WHERE status = 404"
    past, rescale = f"past build {NAME} then --offset {{half}}", [CATCH_UP, f"rescale {NAME} 3"]
    recompute, half = f"POST {ORDER}/recompute?wait=true", "SELECT count(*) // 2 FROM events"
    for name, script, request, check, expect in (
        ("recompute", ["recompute"], recompute, batch, RECORD.count),
        ("recompute --no-promote", candidate[1:], f"{recompute}&promote=false", in_status("candidate"), RECORD.count),
        ("diff", [*candidate, f"diff {NAME} --format jsonl"], f"GET {ORDER}/diff", lines, changed),
        ("promote", [*candidate, f"promote {NAME}"], f"POST {ORDER}/promote", batch, FOUND),
        ("rollback", ["recompute", f"rollback {NAME}"], f"POST {ORDER}/rollback", batch, FIRST_HALF),
        ("past build", [past], f"PUT {ORDER}/past/then?offset={{half}}", in_view("--at", "then"), half),
        (
            "speed discard",
            [f"speed discard {NAME} --yes"],
            f"POST {ORDER}/speed-discard?confirm=true",
            in_view(),
            FIRST_HALF,
        ),
    ):
        yield from operation(name, script, check, expect, request=request)
    tasks, keyed = f"POST {ORDER}/parallelism?tasks=3", Feature("value", "user")
    yield from operation("rescale", rescale, in_status("parallelism"), "SELECT 3", keyed, request=tasks)
    yield Case("command: prepare", prepare)


def on_the_log() -> Iterator[Case]:
    missing, topic = "SELECT count_if(status = 404) FROM events", "POST /v1/log/topics/access"
    exclude, erase = f"{topic}/exclude?{MISSING_OVER_HTTP}", f"{topic}/erase?{MISSING_OVER_HTTP}&confirm=true"
    yield from operation("log exclude", [f"log exclude {MISSING}"], said("hides", "records"), missing, request=exclude)
    yield from operation("log erase", [f"log erase {MISSING} --yes"], in_view(), FOUND, request=erase)
    # A server would expire them by itself.
    expiring = "[topics.access]\nretain_for = '1ms'"
    yield from operation("log expire", ["log expire --yes"], dropped, feature=None, config=expiring)
    backup, place = "backup to there", "[backups.there]\nto = 'place'"
    for name, script, path in (
        ("backup", [backup], ""),
        ("backup, again with nothing new", [backup, backup], ""),
        ("backup verify", [backup, "backup verify there"], "/verify"),
    ):
        yield from operation(
            name, script, said("offset", "offset"), config=place, request=f"POST /v1/backups/there{path}"
        )
    yield Case("command: restore", restore)
    # A topology keeps its latest 100,000.
    letters = Unit("letter", f"SELECT least(100000, ({missing}))")
    listing, request = [CATCH_UP, f"dead-letters {NAME} --format jsonl"], f"GET {ORDER}/dead-letters"
    yield from operation(
        "dead-letters", listing, lines, letters.count, Feature("rejects"), unit=letters, request=request
    )
    sink = f"{JSON}[sinks.{NAME}]\ntopic = 'access'\nto.files = {{ folder = 'place', format = 'jsonl' }}"
    resend, request = [CATCH_UP, f"sink resend {NAME} {NAME} --yes"], f"POST {ORDER}/sinks/{NAME}/resend?confirm=true"
    yield from operation("sink resend", resend, sent_again, feature=None, config=sink, request=request)


CASES = [*generations(), *on_the_log()]
