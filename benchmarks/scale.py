"""Ten times the rows under a 4 GB heap: time, and the peak memory of the driver and of every Python worker."""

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


def scale() -> Iterator[Result]:
    runs = []
    for rows in (5_000_000, 50_000_000):
        command = [sys.executable, "-m", "benchmarks.scale", parquet("plain", rows)]
        done = subprocess.run(
            command, env=os.environ | {"HEAP": "4g"}, stdout=subprocess.PIPE, check=True, timeout=3600
        )
        runs.append(json.loads(done.stdout))
    small, large = runs
    times = f"{large['seconds'] / small['seconds']:.1f}x ({large['seconds']:.0f} s / {small['seconds']:.1f} s)"
    yield "50 M x 28 over 5 M x 28, 4 GB heap", times, "at most 13x"
    yield "Largest Python worker, 50 M / 5 M", f"{large['worker']} MB / {small['worker']} MB", "under 1 GB"
    yield "Python driver's peak, 50 M / 5 M", f"{large['driver']} MB / {small['driver']} MB", "no higher"
    for rows, run in zip(("5 M", "50 M"), runs):
        for phase in run["phases"]:
            moved = f"{phase['bytes_read'] / 1e6:,.0f} MB read, {phase['bytes_to_driver'] / 1e6:,.1f} MB to the driver"
            yield f"{rows}: {phase['name']}", f"{phase['seconds']:.1f} s, {phase['passes']} passes, {moved}", ""


def _peak_mb(pid: int) -> int:
    """Not getrusage, whose peak a process inherits from its parent."""
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) >> 10


def _fit_and_measure(path: str) -> None:
    """In a process of its own, because a peak cannot be reset."""
    spark, peaks, done, models = session(), [0], threading.Event(), []

    def watch() -> None:
        while not done.wait(2):
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error, OSError, IndexError):
                    if "python" in child.name():
                        peaks.append(_peak_mb(child.pid))

    fits.ours(parquet("plain", 400_000), maxMemoryInMB=32)
    threading.Thread(target=watch, daemon=True).start()
    took = seconds(lambda: models.append(fits.ours(path)))
    done.wait(2.5)
    phases = [asdict(phase) for phase in models[0].fitted.summary.phases]
    print(json.dumps({"seconds": took, "worker": max(peaks), "driver": _peak_mb(os.getpid()), "phases": phases}))
    spark.stop()


if __name__ == "__main__":
    _fit_and_measure(sys.argv[1])
