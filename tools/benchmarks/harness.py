"""Times each side of a case in a process of its own, so that its memory and threads are its own."""

import dataclasses
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

# Does one round of the work, and returns only when it is finished.
Work = Callable[[], object]

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
ON_GPU = bool(shutil.which("nvidia-smi")) and os.environ.get("CUDA_VISIBLE_DEVICES") != ""

# glibc hands large blocks back to the kernel, and PyTorch's CPU code then pays for page faults on
# every step. These settings stop that, as preloading tcmalloc does.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**31 - 1), "MALLOC_TRIM_THRESHOLD_": str(2**32)}


@dataclasses.dataclass(frozen=True)
class Side:
    """One way to do a case's work. `prepare` imports what it needs, and is not timed."""

    prepare: Callable[[], Work]
    environment: Mapping[str, str] = dataclasses.field(default_factory=dict)
    only_on: str = ""  # "cpu" or "gpu"


@dataclasses.dataclass(frozen=True)
class Case:
    """Work to time.

    Attributes:
      name: its row in the table.
      sides: jaffect's first, then its peers.
      units: divides a round's time, as into steps.
      flops: the operations in the matrix products that one unit cannot do without.
      traffic: the bytes that one unit must read and write. The larger of this and `flops`, each
        over the machine's best rate, is the least time that the unit could take.
      half: whether an accelerator runs its products in 16 bits.
      quick: whether `--quick` includes it.
    """

    name: str
    sides: Mapping[str, Side]
    units: int = 1
    flops: float = 0.0
    traffic: float = 0.0
    half: bool = False
    quick: bool = False


class Timing(NamedTuple):
    compile_seconds: float  # The first round, less a steady one.
    seconds: float
    peak_megabytes: float  # Of the process; of the card, on a GPU.


def _peak_bytes() -> float:
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if torch and torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated()
    if jax and (memory := jax.local_devices()[0].memory_stats()):
        return memory["peak_bytes_in_use"]
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def time_here(case: Case, side: str, budget_seconds: float) -> Timing:
    """The median of the rounds that fit the budget: three at least, after one to warm up."""
    work, rounds = case.sides[side].prepare(), list[float]()
    while len(rounds) < 4 or sum(rounds[1:]) < budget_seconds:
        start = time.perf_counter()
        work()
        rounds.append(time.perf_counter() - start)
    steady = statistics.median(rounds[1:])
    return Timing(max(0.0, rounds[0] - steady), steady / case.units, _peak_bytes() / 1e6)


def time_apart(case: Case, side: str, budget_seconds: float) -> Timing | str:
    """`time_here` in a new process with empty caches; or the last line of its error."""
    command = [sys.executable, "-m", "benchmarks", f"--budget={budget_seconds}"]
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "JAFFECT_CACHE": cache, **case.sides[side].environment}
        child = subprocess.run(
            [*command, "--child", case.name, side], env=environment, capture_output=True, text=True
        )
    if child.returncode:
        return (child.stderr.strip().splitlines() or [f"exit status {child.returncode}"])[-1]
    return Timing(*json.loads(child.stdout.splitlines()[-1]))
