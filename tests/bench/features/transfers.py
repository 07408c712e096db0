"""Records in and out, but for the connectors that the section `connectors` times."""

import gzip
import itertools
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from connectors import JSON

from .stage import LINES_IN_A_PIECE, NAME, Case, Feature, Outcome, Stage, Unit, logged, outcome, served

FAILURES = Unit("request", "SELECT count_if(status = 500) FROM events")
FILE = Unit("file", f"SELECT ceil(count(*) / {LINES_IN_A_PIECE}) FROM events")


def ingest(name: str, form: str, config: str = "", again: bool = False) -> Case:
    def run(stage: Stage) -> Outcome:
        file, feature = stage.input(form), Feature("csv" if form == "csv" else "plain")
        folder = stage.changing(stage.log(form), feature) if again else stage.folder(feature, config)
        return outcome(stage.time(folder, "ingest", "access", file), logged(folder))

    return Case(f"command: ingest, {name}", run)


def many_files(command: str, beside_a_server: bool = False, again: bool = False) -> Case:
    def run(stage: Stage) -> Outcome:
        words = ["ingest", "access", *map(str, stage.pieces)] if command == "ingest" else [command]
        source = f"[sources.pieces]\ntopic = 'access'\nfrom.files.paths = ['{stage.pieces[0].parent}/*']"
        folder = stage.folder(None, JSON + source * (command == "import"))
        with folder.server() if beside_a_server else nullcontext():
            timed = [stage.time(folder, *words) for _ in range(1 + again)][-1]
        return outcome(timed, logged(folder))

    name = f"command: {command}, many files{', beside a server' * beside_a_server}{', again with nothing new' * again}"
    return Case(name, run, unit=FILE)


def append(name: str, packed: bool) -> Case:
    """To a topic that no topology reads. The client's own work between requests is not timed."""

    def run(stage: Stage) -> Outcome:
        folder, seconds = stage.folder(None, JSON), 0.0
        with folder.server() as server, stage.file.open("rb") as lines:
            while body := b"".join(itertools.islice(lines, 10_000)):
                body, start = gzip.compress(body, 1) if packed else body, time.perf_counter()
                server.ask("/v1/topics/access/records", body)
                seconds += time.perf_counter() - start
            return outcome(served(server, seconds), logged(folder))

    return Case(f"HTTP: append, {name}", run)


def ship(stage: Stage) -> Outcome:
    folder = stage.folder(None, JSON)
    with folder.server() as server:
        return outcome(stage.time(folder, "ship", "access", stage.file, "--to", server.url, "--once"), logged(folder))


def to_topic(stage: Stage) -> Outcome:
    folder = stage.changing(stage.log(), Feature("to-topic"))
    return outcome(stage.time(folder, "run", "--until-caught-up"), logged(folder) - stage.count)


@contextmanager
def receiver() -> Iterator[tuple[int, set[bytes]]]:
    """Yields its port and the bodies that were posted. `http.server` would take longer than the sink does."""
    bodies: set[bytes] = set()

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            length = 0
            for line in self.rfile:
                if line.lower().startswith(b"content-length:"):
                    length = int(line.split(b":")[1])
                elif line == b"\r\n":
                    bodies.add(self.rfile.read(length))
                    self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")

    class Receiver(socketserver.ThreadingTCPServer):
        request_queue_size = 64

    with Receiver(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_address[1], bodies
        finally:
            server.shutdown()


def http_sink(concurrency: int) -> Case:
    """The time includes the receiver's, and that of reading a hundred records for each that is sent."""

    def run(stage: Stage) -> Outcome:
        with receiver() as (port, bodies):
            to = f"to.http = {{ url = 'http://127.0.0.1:{port}/', concurrency = {concurrency} }}"
            folder = stage.reading(
                stage.log(), None, f"{JSON}[sinks.{NAME}]\ntopic = 'access'\nwhere.status = 500\n{to}"
            )
            return outcome(stage.time(folder, "run", "--until-caught-up"), len(bodies))

    return Case(f"connector: HTTP sink, {concurrency} at a time", run, FAILURES.count, FAILURES)


CASES = [
    ingest("JSON", "events"),
    ingest("JSON, keyed by a field", "events", "[topics.access]\nkey = 'user'"),
    ingest("JSON, again with nothing new", "events", again=True),
    ingest("access log", "combined"),
    ingest("CSV", "csv"),
    ingest("gzip", "json.gz"),
    ingest("zstd", "json.zst"),
    ingest("UTF-16", "utf16"),
    *(many_files("ingest", beside_a_server, again) for beside_a_server in (False, True) for again in (False, True)),
    *(many_files("import", again=again) for again in (False, True)),
    append("10,000 records a request", packed=False),
    append("the same as gzip", packed=True),
    Case("connector: ship", ship),
    Case("connector: sink to a topic", to_topic),
    http_sink(1),
    http_sink(16),
]
