"""Seconds and peak memory of a call."""

import contextlib
import ctypes
import gc
import os
import subprocess
import sys
import threading
from functools import partial
from time import perf_counter

import psutil


def python(*words, **environment):
    """A call that runs Python in a process of its own."""
    command = [sys.executable, *words]
    return partial(
        subprocess.run, command, check=True, capture_output=True, env=os.environ | environment
    )


def seconds(call, repeats=3):
    """The least of some runs: whatever else the machine does can only add time."""
    times = []
    for _ in range(repeats):
        started = perf_counter()
        call()
        times.append(perf_counter() - started)
    return min(times)


def measure(call):
    """Seconds, and the megabytes that this process and its children gain at their peak.

    The first run is watched for memory. One of under six seconds is then repeated, because
    memory that the machine hands out for the first time is slow.
    """
    gc.collect()
    if sys.platform == "linux":  # or memory that earlier calls freed would be reused unseen
        ctypes.CDLL(None).malloc_trim(0)
    process, finished, peak = psutil.Process(), threading.Event(), 0
    is_command = getattr(call, "func", None) is subprocess.run
    before = process.memory_info().rss

    def watch():
        nonlocal peak
        while not finished.wait(0.02 if is_command else 0.004):
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children()] if is_command else [process]
                peak = max(peak, sum(member.memory_info().rss for member in family) - before)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        first = seconds(call, 1)
    finally:
        finished.set()
        watcher.join()
    if first < 6:
        first = min(first, seconds(call, max(min(int(0.3 / first), 20), 1)))
    return first, peak / 1e6
