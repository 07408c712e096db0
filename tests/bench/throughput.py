"""The three jobs, beside their peers."""

import rivals
from measure import Command, Results, row, run
from workload import Bench, Folder, peer

JOBS = ["pageviews", "wordcount", "sessions"]


def peers_of(job: str) -> list[str]:
    """The variants that can be a peer's best. Flink on RocksDB, or without combining, never is."""
    return (
        ["flink-hashmap", "timely"]
        if job == "sessions"
        else ["flink-hashmap+combine", "timely+combine", "timely", "duckdb"]
    )


def jobs(bench: Bench) -> None:
    for job in JOBS:
        file, results = bench.input_of(job), Results()
        for _ in range(bench.rounds):
            # The better of two, since the first write to fresh memory is slow on a virtual machine.
            disk: Command = [rivals.rust("disk"), bench.scratch, str(file.stat().st_size >> 20)]
            results.add("disk", min(float(run(disk).said["seconds"]) for _ in range(2)))
            folder = Folder(bench, file)
            results.add("ingest", folder.ingest.seconds)
            ours = folder.speed_layer(job)
            results.add("speed layer", ours.seconds)
            results.add("memory", ours.peak_mib)
            results.add("one core", folder.speed_layer(job, before=["taskset", "-c", "0"]).seconds)
            results.add("recompute", folder.recompute(job).seconds)
            for name in peers_of(job):
                theirs = peer(name, job, file)
                results.add(name, theirs.seconds)
                results.add(f"memory of {name.split('-')[0]}", theirs.peak_mib)

        speed, recompute, ingest = results["speed layer"], results["recompute"], results["ingest"]
        flink, timely, disk_seconds = results.best("flink"), results.best("timely"), results["disk"]
        row(f"{job}: speed layer against Flink", f"{flink / speed:.1f}× ({speed:.2f} s, {flink:.2f} s)")
        row(f"{job}: against timely", f"{timely / speed:.2f}× ({timely:.2f} s)")
        duckdb = f"{results['duckdb'] / recompute:.2f}× DuckDB ({results['duckdb']:.2f} s)" if job != "sessions" else ""
        row(f"{job}: recompute", f"{recompute:.2f} s {duckdb}")
        row(f"{job}: ingest against the disk", f"{disk_seconds / ingest:.2f}× ({ingest:.2f} s, {disk_seconds:.2f} s)")
        row(f"{job}: file to answer", f"{ingest + speed:.2f} s, {flink / (ingest + speed):.1f}× Flink")
        row(f"{job}: peak memory", f"{results['memory']:.0f} MiB (Flink: {results['memory of flink']:.0f})")
        row(f"{job}: all cores against one", f"{results['one core'] / speed:.2f}×")

    folder, results = Folder(bench, bench.file("combined")), Results()
    for _ in range(bench.rounds):
        results.add("combined", folder.speed_layer("pageviews", like=bench.file("events")).seconds)
    row("pageviews on combined-format lines", f"{results['combined']:.2f} s")
    bench.file("combined").unlink()


def others(bench: Bench) -> None:
    for job in JOBS:
        file, results = bench.input_of(job), Results()
        folder = Folder(bench, file)
        for _ in range(bench.rounds):
            results.add("ours", folder.speed_layer(job).seconds)
            for name in ("storm", "kafka-streams"):
                results.add(name, peer(name, job, file).seconds)
        for name in ("storm", "kafka-streams"):
            ours, theirs = results["ours"], results[name]
            row(f"{job}: against {name}", f"{theirs / ours:.1f}× ({ours:.2f} s, {theirs:.1f} s)")
