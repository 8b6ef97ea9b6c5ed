"""Five times the rows, on 4 GB executors and a default driver: time, and the Python processes' peak memory."""

import itertools
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import psutil

from benchmarks import fits
from benchmarks.tables import parquet
from benchmarks.timing import Result, seconds, session

_HEAPS = {"DEPLOYMENT": "cluster", "HEAP_GB": "4", "DRIVER_HEAP_GB": "1"}


def scale() -> Iterator[Result]:
    runs = []
    for rows in (20_000_000, 100_000_000):
        command = [sys.executable, "-m", "benchmarks.scale", parquet("plain", rows)]
        done = subprocess.run(command, env=os.environ | _HEAPS, stdout=subprocess.PIPE, check=True, timeout=3600)
        runs.append(json.loads(done.stdout))
    small, large = runs
    times = f"{large['seconds'] / small['seconds']:.1f}x ({large['seconds']:.0f} s / {small['seconds']:.1f} s)"
    yield "100 M x 28 over 20 M x 28", times, "at most 7x"
    yield "Largest Python worker, 100 M / 20 M", f"{large['worker']} MB / {small['worker']} MB", "under 1 GB"
    yield "Python driver's peak, 100 M / 20 M", f"{large['driver']} MB / {small['driver']} MB", ""
    for rows, run in zip(("20 M", "100 M"), runs):
        for phase in run["phases"]:
            moved = f"{phase['bytes_read'] / 1e6:,.0f} MB read, {phase['bytes_to_driver'] / 1e6:,.1f} MB to the driver"
            yield f"{rows}: {phase['name']}", f"{phase['seconds']:.1f} s, {phase['passes']} passes, {moved}", ""


def _own_mb(pid: int) -> int:
    """Without the pages of mapped files, which the system takes back when it needs them."""
    return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) >> 10


def _fit_and_measure(path: str) -> None:
    """In a process of its own."""
    spark, peaks, done, models = session(), {"worker": 0, "driver": 0}, threading.Event(), []

    def watch() -> None:
        workers: list[psutil.Process] = []
        for turn in itertools.count():
            with suppress(psutil.Error, OSError, IndexError):
                if turn % 20 == 0:
                    workers = [child for child in psutil.Process().children(recursive=True) if "python" in child.name()]
                peaks["driver"] = max(peaks["driver"], _own_mb(os.getpid()))
                peaks["worker"] = max(peaks["worker"], *(_own_mb(worker.pid) for worker in workers), 0)
            if done.wait(0.1):
                return

    fits.ours(parquet("plain", 400_000), maxMemoryInMB=64)
    threading.Thread(target=watch, daemon=True).start()
    took = seconds(lambda: models.append(fits.ours(path)))
    done.set()
    phases = [asdict(phase) for phase in models[0].fitted.summary.phases]
    print(json.dumps({"seconds": took, **peaks, "phases": phases}))
    spark.stop()


if __name__ == "__main__":
    _fit_and_measure(sys.argv[1])
