"""What a case is, and the inputs, data folders and expected results that all cases of one size share."""

import functools
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import rivals
from measure import Command, Run, proc_status, run
from workload import BY_HAND, Bench, Folder, Server

NAME = "feature"
SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
LINES_IN_A_PIECE = 400
HOT_URL = "SELECT url FROM hot"


@dataclass(frozen=True)
class Feature:
    """A topology of `main.rs`. Times are in milliseconds."""

    name: str
    by: str = "url"
    """Its key: `url`, `user`, or `all` for one hot key."""
    size: int = 0
    """Of a window, a join's reach, a timer's wait or an expiry; or a job's number of stages."""
    step: int = 0
    """By how much a window moves."""
    delay: int = 5 * SECOND
    """Of the watermark. No event is further out of order than this default."""
    right: int = 400
    """The least status of the events that are a join's right side, or its table."""


@dataclass(frozen=True)
class Unit:
    """What a case's time is divided by."""

    name: str
    count: str


RECORD = Unit("record", "SELECT count(*) FROM events")
ROW = Unit("row", "SELECT count(*) FROM hours")
HOURS = Feature("hours")


class Outcome(NamedTuple):
    seconds: float
    peak_mib: float
    found: float


def outcome(timed: Run, found: float) -> Outcome:
    return Outcome(timed.seconds, timed.peak_mib, found)


@dataclass(frozen=True)
class Case:
    name: str
    run: Callable[["Stage"], Outcome]
    expect: str = RECORD.count
    """SQL for the number that it must find."""
    unit: Unit = RECORD
    tolerance: float = 0


def occurrences(file: Path, byte: bytes = b"\n") -> int:
    """In pieces, since this process's own memory would count in its children's peaks."""
    with file.open("rb") as data:
        return sum(piece.count(byte) for piece in iter(lambda: data.read(1 << 20), b""))


def ask(folder: Folder, *words: str | Path) -> str:
    return subprocess.run([*folder.command, *words], capture_output=True, text=True, check=True).stdout


def status(folder: Folder) -> Any:
    return json.loads(ask(folder, "status", "--format", "json"))["topologies"][0]


def total(folder: Folder, *words: str) -> int:
    return int(json.loads(ask(folder, "query", NAME, "--fold", "--format", "jsonl", *words))["value"])


def logged(folder: Folder) -> int:
    return int(ask(folder, "log", "verify").split()[1])


class Stage:
    def __init__(self, bench: Bench, questions: set[str]) -> None:
        self.bench, self.count, self.file = bench, bench.events, bench.file("events")
        self.output, self.database = bench.scratch / "output", bench.scratch / "oracle.duckdb"
        self.logs: dict[tuple[str, str], Path] = {}
        rivals.pypi(*rivals.DUCKDB)
        self.hot_url, *answers = self.sql(f"""
            CREATE TABLE events AS FROM read_json('{self.file}');
            CREATE TABLE hours AS SELECT url, ts // {HOUR} AS hour, count(*) AS n FROM events GROUP BY ALL ORDER BY ALL;
            CREATE TABLE hot AS SELECT url FROM events GROUP BY url ORDER BY count(*) DESC, url LIMIT 1;
            {" ".join(f"CREATE TEMP TABLE fact{number} AS {sql};" for number, sql in enumerate(questions))}
            SELECT ({HOT_URL}), {", ".join(f"coalesce((FROM fact{number}), 0)" for number in range(len(questions)))}""")
        self.facts: dict[str, float] = dict(zip(questions, answers, strict=True))

    def duckdb(self, sql: str) -> Command:
        script = f"ATTACH '{self.database}' AS oracle; USE oracle; {sql}"
        return ["sh", "-c", 'printf %s "$2" | "$0" "$1"', sys.executable, rivals.PEERS.with_name("sql.py"), script]

    def sql(self, sql: str) -> Any:
        """The one row that it gives."""
        return json.loads(subprocess.check_output(self.duckdb(sql)))

    def input(self, form: str) -> Path:
        """The same events in another form."""
        if form in ("events", "combined"):
            return self.bench.file(form)
        path = self.bench.scratch / f"events.{form}"
        if not path.exists():
            if form == "utf16":
                run(["iconv", "-f", "UTF-8", "-t", "UTF-16", self.file], output=path)
            else:
                self.sql(f"COPY events TO '{path}'")
        return path

    def folder(self, feature: Feature | None, config: str = "", name: str = "data") -> Folder:
        """An empty one. Its config holds until the next is made."""
        folder = Folder(self.bench, None, config=BY_HAND + config, name=name)
        folder.command = ["env", f"FEATURE={json.dumps(feature and asdict(feature))}", *folder.command]
        return folder

    def reading(self, source: Path, feature: Feature | None, config: str = "") -> Folder:
        """A folder that shares the log and any views of another."""
        folder = self.folder(feature, config)
        folder.data.mkdir()
        for part in filter(Path.is_dir, source.iterdir()):
            (folder.data / part.name).symlink_to(part)
        return folder

    def changing(self, source: Path, feature: Feature | None, config: str = "", name: str = "data") -> Folder:
        folder = self.folder(feature, config, name)
        shutil.copytree(source, folder.data, ignore=shutil.ignore_patterns("socket"))
        return folder

    def log(self, form: str = "events", config: str = "") -> Path:
        """A data folder with only a log."""
        if (form, config) not in self.logs:
            folder = self.folder(Feature("csv" if form == "csv" else "plain"), config, f"log-{len(self.logs)}")
            run([*folder.command, "ingest", "access", self.input(form)])
            shutil.rmtree(folder.data / "topologies", ignore_errors=True)
            self.logs[form, config] = folder.data
        return self.logs[form, config]

    @functools.cached_property
    def built(self) -> Path:
        """A data folder with the view of `HOURS`, which has half of the records in each layer."""
        folder, half = self.folder(HOURS, name="built"), self.bench.scratch / "half-"
        run(["split", "-l", str((self.count + 1) // 2), self.file, half])
        for suffix, words in (("aa", ["recompute"]), ("ab", ["run", "--until-caught-up"])):
            run([*folder.command, "ingest", "access", f"{half}{suffix}"])
            Path(f"{half}{suffix}").unlink()
            run([*folder.command, *words])
        return folder.data

    @functools.cached_property
    def settled(self) -> Path:
        """The same, once a server has compressed its sealed segments and so would not do that during a case."""
        folder = self.changing(self.built, HOURS, name="settled")
        with folder.server():
            while folder.unpacked():
                time.sleep(0.1)
        return folder.data

    @functools.cached_property
    def pieces(self) -> list[Path]:
        """The events in many files."""
        (place := self.bench.scratch / "pieces").mkdir()
        run(["split", "-a", "6", "-l", str(LINES_IN_A_PIECE), self.file, f"{place}/"])
        return sorted(place.iterdir())

    @contextmanager
    def serving(self, folder: Folder) -> Iterator[Server]:
        with folder.server() as server:
            server.ask(f"/v1/views/{NAME}?limit=1&min_offset={self.count}")
            yield server

    def time(self, folder: Folder, *words: str | Path) -> Run:
        return run([*folder.command, *words], output=self.output)

    def fetch(self, server: Server, path: str, body: bytes | None = None, method: str | None = None) -> Run:
        start = time.perf_counter()
        with server.open(path, body, method) as answer, self.output.open("wb") as out:
            shutil.copyfileobj(answer, out, 1 << 20)
        return served(server, time.perf_counter() - start)


def served(server: Server, seconds: float) -> Run:
    return Run(seconds, proc_status(server.pid, "VmHWM") / 1024, 0, {})
