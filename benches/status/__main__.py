"""Measures `prov status` on fleets of several sizes, at 50 ms a call. docs/performance.md has the method."""

import argparse
import concurrent.futures
import json
import os
import pickle
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from recording import Recording, record
from replay import BUCKET, Replay, environment


class Sample(NamedTuple):
    seconds: float
    processor_seconds: float
    calls: int


def recordings(prov: str, count: int, folder: Path) -> list[Recording]:
    """Makes those that the folder does not hold yet, with one moto for each processor."""
    paths = [folder / f"{number}.pickle" for number in range(count)]
    with concurrent.futures.ProcessPoolExecutor() as pool:
        jobs = {path: pool.submit(record, prov, number) for number, path in enumerate(paths) if not path.exists()}
        for done, (path, job) in enumerate(jobs.items(), 1):
            path.write_bytes(pickle.dumps(job.result()))
            print(f"Applied {done} of {len(jobs)}", end="\r", file=sys.stderr)
    return [pickle.loads(path.read_bytes()) for path in paths]


def processor_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def sample(prov: str, store: str, home: str, cloud: Replay, size: int) -> Sample:
    cloud.calls = 0
    used, started = processor_time(), time.monotonic()
    command = [prov, "status", "--state", store, "-o", "json"]
    ran = subprocess.run(command, env=environment(home, cloud.endpoint), capture_output=True, text=True, check=False)
    measured = Sample(time.monotonic() - started, processor_time() - used, cloud.calls)
    assert not cloud.unrecorded, f"this call was not recorded: {cloud.unrecorded[0]}"
    assert [row["state"] for row in json.loads(ran.stdout)["clusters"]] == ["current"] * size, ran.stdout + ran.stderr
    return measured


def measure(prov: str, fleet: list[Recording], runs: int) -> dict[str, Sample]:
    """The medians, for each sort of state store."""
    files = {path: content for cluster in fleet for path, content in cluster.files.items()}
    cloud = Replay({call: answer for cluster in fleet for call, answer in cluster.answers.items()}, files)
    medians = {}
    with tempfile.TemporaryDirectory() as home:
        for path, content in files.items():
            Path(home, path).parent.mkdir(parents=True, exist_ok=True)
            Path(home, path).write_bytes(content)
        for title, store in {"S3": f"s3://{BUCKET}", "Folder": home}.items():
            samples = [sample(prov, store, home, cloud, len(fleet)) for _ in range(runs)]
            medians[title] = Sample(*map(statistics.median, zip(*samples, strict=True)))
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prov", type=os.path.abspath, help="the binary")
    parser.add_argument("sizes", type=int, nargs="*", default=[1, 12, 120], help="the numbers of clusters")
    parser.add_argument("--runs", type=int, default=5, help="how many runs a median is taken of")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the recordings for the next run")
    arguments = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 10_240), most_files))
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        fleet = recordings(arguments.prov, max(arguments.sizes), folder)

    print("| Clusters | State store | Time | Against the first | Processor time | Calls |\n|--:|---|--:|--:|--:|--:|")
    first: dict[str, Sample] = {}
    for size in arguments.sizes:
        for store, median in measure(arguments.prov, fleet[:size], arguments.runs).items():
            ratio = median.seconds / first.setdefault(store, median).seconds
            cells = f"{median.seconds:.2f} s | {ratio:.1f} | {median.processor_seconds:.2f} s | {median.calls}"
            print(f"| {size} | {store} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
