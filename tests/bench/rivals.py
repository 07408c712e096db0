"""Building and running what is in `peers/`. Builds and packages are kept in a cache folder."""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import Command, Run, run, warm

PEERS = Path(__file__).resolve().parent / "peers"
WORK = Path(os.environ.get("EYEWALL_CACHE", Path.home() / ".cache/eyewall")) / "bench"
DUCKDB = ("duckdb", "2.0.1")
JVM = ["java", "-Xms4g", "-Xmx4g", "-XX:+UseParallelGC", "-XX:+UseTransparentHugePages"]


def setup(*command: str | Path, **env: str) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr, env={**os.environ, **env})


@functools.cache
def rust(name: str) -> Path:
    build: Command = ["cargo", "build", "-q", "--release", "--locked", "--manifest-path", PEERS / "rust/Cargo.toml"]
    setup(*build, "--bin", name, CARGO_TARGET_DIR=str(WORK / "target"), RUSTFLAGS="-Ctarget-cpu=native")
    return WORK / "target/release" / name


def package(name: str, version: str) -> Path:
    return WORK / f"{name}-{version}"


def pypi(name: str, version: str) -> Path:
    target = package(name, version)
    if not target.exists():
        setup(sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", target, f"{name}=={version}")
    return target


def compiled(name: str, jars: list[Path], *sources: Path) -> Command:
    path = ":".join(map(str, [WORK / name, *jars]))
    setup("javac", "-proc:none", "-cp", path, "-d", WORK / name, *sources)
    return [*JVM, "-cp", path]


@functools.cache
def flink() -> Command:
    lib = pypi("apache-flink-libraries", "2.3.0") / "pyflink/lib"
    jars = [jar for stem in ("flink-dist-", "flink-connector-files-", "log4j-") for jar in lib.glob(f"{stem}*")]
    return compiled("flink", jars, *PEERS.glob("Flink*.java"), PEERS / "NexmarkEvent.java")


def maven_jars(name: str) -> Path:
    jars = WORK / f"{name}-jars"
    if not jars.exists():
        setup("mvn", "-q", "-f", PEERS / name, "dependency:copy-dependencies", f"-DoutputDirectory={jars}")
    return jars / "*"


@functools.cache
def from_maven(name: str) -> Command:
    return compiled(name, [maven_jars(name)], PEERS / "Jobs.java", *(PEERS / name).glob("*.java"))


def command(peer: str, job: str, file: Path, scratch: str) -> Command:
    name, *combine = peer.split("+")
    temporary = f"-Djava.io.tmpdir={scratch}"
    match name.split("-"):
        case ["loop"]:
            return [rust("loop"), job, file]
        case ["timely"]:
            return [rust("dataflow"), job, file, *combine]
        case ["duckdb"]:
            return ["env", f"PYTHONPATH={pypi(*DUCKDB)}", sys.executable, PEERS / "duck.py", job, file, scratch]
        case ["flink", backend, jobs]:
            return [*flink(), temporary, f"Flink{jobs.title()}", job, file, scratch, backend]
        case ["flink", backend]:
            return [*flink(), temporary, "FlinkPeer", job, file, scratch, backend, *combine]
        case ["storm"]:
            return [*from_maven(name), temporary, f"-Dstorm.home={scratch}", "StormPeer", job, file, scratch]
        case _:
            return [*from_maven(name), temporary, "StreamsPeer", job, file, scratch]


def measure(peer: str, job: str, file: Path) -> Run:
    """Its `seconds` are those that the peer reports, which leave out its start-up, or else the whole process's."""
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        ready = command(peer, job, file, scratch)
        warm(file)
        result = run(ready)
    result.seconds = float(result.said.get("seconds", result.seconds))
    return result


def flink_restart(file: Path, backend: str) -> float:
    """Seconds from starting a JVM until the sessions job has its state from the last checkpoint."""
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        java, *rest = command(f"flink-{backend}", "sessions", file, scratch)
        run([java, "-Dhalt=end", *rest])
        last = max(Path(scratch).glob("checkpoints/*/chk-*/_metadata"), key=lambda path: path.stat().st_mtime)
        return run([java, "-Dhalt=restored", f"-Dflink.execution.state-recovery.path={last.as_uri()}", *rest]).seconds
