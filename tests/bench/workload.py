"""Generated inputs, and Eyewall's data folders for them."""

import functools
import hashlib
import json
import shutil
import subprocess
import sys
import time
import urllib.request
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from http.client import HTTPResponse
from pathlib import Path
from typing import Any

import rivals
from measure import Command, Run, cpu_seconds, run, warm


@dataclass(frozen=True)
class Bench:
    binary: Path
    scratch: Path
    events: int
    rounds: int
    seed: int
    baseline: Path | None
    only: str

    def file(self, kind: str, times: float = 1) -> Path:
        count = int(self.events * times) // (2 if kind == "text" else 1)
        path = self.scratch / f"{kind}-{count}"
        if not path.exists():
            with path.open("wb") as out:
                subprocess.run([rivals.rust("generate"), kind, str(count), str(self.seed)], stdout=out, check=True)
        return path

    def program(self, name: str) -> Path:
        """Builds another of the workspace's binaries."""
        rivals.setup(Path(__file__).resolve().parents[2] / "dev", "build", name)
        return self.binary.with_name(name)

    def input_of(self, job: str) -> Path:
        return self.file("text" if job == "wordcount" else "events")


@functools.cache
def expected(job: str, file: Path) -> str:
    return rivals.measure("loop", job, file).digest


def check(who: str, digest: str, job: str, file: Path) -> None:
    if digest != expected(job, file):
        sys.exit(f"{who} gave {digest} for {job}, but the plain loop gives {expected(job, file)}")


def peer(name: str, job: str, file: Path) -> Run:
    result = rivals.measure(name, job, file)
    check(name, result.digest, job, file)
    return result


@functools.cache
def hour(text: str) -> int:
    return int(datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()) // 3600


BY_HAND = "[batch]\nperiodic = false\n"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
DIGESTS: dict[bytes, str] = {}
TOPICS = {
    "text": "text",
    "nexmark": "nexmark",
    "leaderboard": "scores",
    "feed": "social",
    "recommendations": "ratings",
    "together": "purchases",
}


class Folder:
    """A data folder whose log holds one file."""

    def __init__(
        self, bench: Bench, file: Path | None, binary: Path | None = None, config: str = "", name: str = "data"
    ) -> None:
        self.data, self.file = bench.scratch / name, file
        shutil.rmtree(self.data, ignore_errors=True)
        (bench.scratch / "config.toml").write_text(config)
        self.command: Command = [binary or bench.binary, "--data", self.data, "--config", bench.scratch / "config.toml"]
        if file:
            warm(file)
            kind = file.name.split("-")[0]
            self.ingest = run([*self.command, "ingest", TOPICS.get(kind, "access"), file])

    def afresh(self, *words: str, before: Command = ()) -> Run:
        shutil.rmtree(self.data / "topologies", ignore_errors=True)
        warm(*self.data.glob("log/*.segment"))
        return run([*before, *self.command, *words], count_threads="--only" not in words and "run" in words)

    def speed_layer(self, job: str, like: Path | None = None, before: Command = ()) -> Run:
        result = self.afresh("run", "--until-caught-up", "--only", job, before=before)
        self.check(job, like)
        return result

    def recompute(self, job: str) -> Run:
        result = self.afresh("recompute", job)
        self.check(job)
        return result

    def check(self, job: str, like: Path | None = None) -> None:
        """Compares the view with what the plain loop makes of the file, or of another with the same events."""
        # Through a file, since this process's own memory would count in its children's peaks.
        rows, source, hasher = self.data / "rows", like or self.file, hashlib.sha256()
        with rows.open("w+b") as lines:
            subprocess.run([*self.command, "query", job, "--format", "jsonl"], stdout=lines, check=True)
            lines.seek(0)
            while block := lines.read(1 << 20):
                hasher.update(block)
            if hasher.digest() not in DIGESTS:
                lines.seek(0)
                keys = total = checksum = 0
                for row in map(json.loads, lines):
                    (key, *rest), count = row["key"], row["value"]
                    keys, total = keys + 1, total + count
                    checksum += zlib.crc32(key.encode()) * (hour(rest[0]) + 1 if rest else 1) * count
                DIGESTS[hasher.digest()] = f"{keys} {total} {checksum % 2**64:016x}"
        rows.unlink()
        assert source
        check("eyewall", DIGESTS[hasher.digest()], job, source)

    def unpacked(self) -> list[Path]:
        """The sealed segments that a server has yet to compress."""
        return [path for path in sorted(self.data.glob("log/*.segment"))[:-1] if path.stat().st_size >= 64 << 20]

    @contextmanager
    def server(self, *words: str) -> Iterator["Server"]:
        """Ends with `kill -9`."""
        process = subprocess.Popen([*self.command, "run", "--listen", "127.0.0.1:0", *words], stderr=subprocess.PIPE)
        try:
            assert process.stderr
            line = next(line for line in process.stderr if b"listening on" in line)
            yield Server(process.pid, line.decode().strip().rsplit(":", 1)[1])
        finally:
            process.kill()
            process.wait()


@dataclass
class Server:
    pid: int
    port: str

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def open(self, path: str, body: bytes | None = None, method: str | None = None) -> HTTPResponse:
        answer: HTTPResponse = DIRECT.open(urllib.request.Request(self.url + path, body, method=method))
        return answer

    def text(self, path: str, body: bytes | None = None) -> str:
        with self.open(path, body) as answer:
            return answer.read().decode()

    def ask(self, path: str, body: bytes | None = None) -> Any:
        return json.loads(self.text(path, body))

    def load(self, *words: str | Path) -> dict[str, float]:
        return {name: float(value) for name, value in run([rivals.rust("load"), self.port, *words]).said.items()}

    def idle_share(self, seconds: float) -> float:
        """The share of a core that it takes while nothing is asked of it."""
        before = cpu_seconds(self.pid)
        time.sleep(seconds)
        return (cpu_seconds(self.pid) - before) / seconds
