"""Time and memory of a call or a command, and the table's rows."""

import ctypes
import gc
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import torch


class Cost(NamedTuple):
    seconds: float
    megabytes: float | None = None


def has_bf16(device):
    """A CPU without these instructions emulates them, which is far slower than float32."""
    return device == "cuda" or torch.cpu.get_capabilities().get("avx512_bf16", False)


def time_call(function):
    start = time.perf_counter()
    function()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def measure_calls(*functions, seconds=3, warm=True):
    """Each call's median time and peak extra memory. They alternate, so that load affects all alike."""
    if warm:
        for function in functions:
            function()
    first = [_measure_with_memory(function) for function in functions]
    times = [[cost.seconds] for cost in first]
    while sum(map(sum, times)) < seconds:
        for function, samples in zip(functions, times, strict=True):
            samples.append(time_call(function))
    return [Cost(statistics.median(x), cost.megabytes) for x, cost in zip(times, first, strict=True)]


def measure_command(program, *args, runs=1):
    """The least wall time of a command, and the memory of its largest process."""
    # Started by a small process, because a child's peak memory counts from that of its parent.
    launcher = (
        "import resource as r, subprocess as s, sys, time; t = time.perf_counter();"
        "s.run(sys.argv[1:], stdout=s.DEVNULL, check=True);"
        "print(time.perf_counter() - t, r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    line = [sys.executable, "-c", launcher, Path(sys.executable).with_name(program), *map(str, args)]
    results = [subprocess.run(line, capture_output=True, text=True) for _ in range(runs)]
    if results[0].returncode:
        raise RuntimeError(results[0].stderr)
    return min(Cost(*map(float, result.stdout.split())) for result in results)


def print_row(name, cost, baseline, baseline_cost):
    memory = "" if cost.megabytes is None else f"{cost.megabytes:,.0f}"
    ratio = baseline_cost.seconds / cost.seconds
    cells = [
        name,
        _format_time(cost.seconds),
        baseline,
        _format_time(baseline_cost.seconds),
        f"{ratio:.3g}",
        memory,
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def _format_time(seconds):
    return f"{1000 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def _measure_with_memory(function):
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        return Cost(time_call(function), (torch.cuda.max_memory_allocated() - before) / 2**20)
    if not os.access("/proc/self/clear_refs", os.W_OK):
        return Cost(time_call(function))
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be reused, and not counted
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = _read_peak_megabytes()
    return Cost(time_call(function), _read_peak_megabytes() - before)


def _read_peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
