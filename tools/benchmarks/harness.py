"""Times each side of a case in a process of its own, so that its memory and threads are its own."""

import contextlib
import dataclasses
import functools
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import profiling
from jaffect import processor

# Does one round of the work, and returns only when it is finished.
Work = Callable[[], object]

CORES = processor.cores()
ON_GPU = bool(shutil.which("nvidia-smi")) and os.environ.get("CUDA_VISIBLE_DEVICES") != ""

# glibc hands large blocks back to the kernel, and PyTorch's CPU code then pays for page faults on
# every step. These settings stop that, as preloading tcmalloc does.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**31 - 1), "MALLOC_TRIM_THRESHOLD_": str(2**32)}

_WARM = "warmed up"
_LONG = 2  # Rounds that have taken so many budgets need not be three.


@dataclasses.dataclass(frozen=True)
class Side:
    """One way to do a case's work. `prepare` imports what it needs, and is not timed."""

    prepare: Callable[[], Work]
    environment: Mapping[str, str] = dataclasses.field(default_factory=dict)
    only_on: str = ""  # "cpu" or "gpu"
    share: float = 1.0  # Of the case's work, that one round does. Its time is scaled to the whole.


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
      half: whether its products are of 16 bits.
      quick: whether `--quick` includes it.
      profiled: whether `--profile` does. A trace of a whole stage would fill the memory.
    """

    name: str
    sides: Mapping[str, Side]
    units: int = 1
    flops: float = 0.0
    traffic: float = 0.0
    half: bool = False
    quick: bool = False
    profiled: bool = True

    @property
    def sides_here(self) -> list[str]:
        here = ("", "gpu" if ON_GPU else "cpu")
        return [name for name, side in self.sides.items() if side.only_on in here]


def command(module: str, *arguments: str) -> Work:
    line = [sys.executable, "-m", module, *arguments]
    return functools.partial(subprocess.run, line, check=True, capture_output=True)


def command_case(name: str, prepare: Callable[[bool], Work]) -> Case:
    """A whole process, beside the script that `prepare(True)` gives. Both may keep bytecode."""
    sides = {
        side: Side(functools.partial(prepare, peer), {"PYTHONDONTWRITEBYTECODE": ""}, "cpu")
        for side, peer in (("jaffect", False), ("A PyTorch script", True))
    }
    return Case(f"Command: {name}, in a new process", sides, profiled=False)


class Timing(NamedTuple):
    compile_seconds: float  # The first round, less a steady one.
    seconds: float
    peak_megabytes: float  # Of the process; of the card, on a GPU.
    profile: Mapping[str, float]  # See `profiling.shares`. Empty unless it was asked for.


def _peak_bytes() -> float:
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if torch and torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated()
    if jax and (memory := jax.local_devices()[0].memory_stats()):
        return memory["peak_bytes_in_use"]
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def time_here(case: Case, side: str, budget_seconds: float, profile: bool) -> None:
    """Warms up, says so, and waits for a line of input. Then it prints a `Timing` as JSON.

    That is the median of the rounds that fit the budget: three at least, unless they are long.
    """
    work, rounds = case.sides[side].prepare(), list[float]()
    while sum(rounds[1:]) < (budget_seconds if len(rounds) > 3 else _LONG * budget_seconds):
        start = time.perf_counter()
        work()
        rounds.append(time.perf_counter() - start)
        if len(rounds) == 1:
            input(f"\n{_WARM}\n")
    steady, units = statistics.median(rounds[1:]), case.units * case.sides[side].share
    figures = max(0.0, rounds[0] - steady), steady / units, _peak_bytes() / 1e6
    shares = profiling.shares(work, Path(os.environ["JAFFECT_CACHE"])) if profile else {}
    print(json.dumps(Timing(*figures, shares)))


def time_apart(
    sides: Sequence[tuple[Case, str]], budget_seconds: float, profile: bool = False
) -> Iterator[Timing | str]:
    """Each side's timing in a new process with empty caches; or the last line of its error.

    On a GPU host, whose cores would otherwise stand idle, several sides compile at once. They are
    timed one by one, while all the others wait.
    """
    together = max(1, CORES - 2) if ON_GPU else 1
    for first in range(0, len(sides), together):
        with contextlib.ExitStack() as stack:
            children = [
                _start(*s, budget_seconds, profile, stack) for s in sides[first : first + together]
            ]
            for child, _ in children:
                any(line.strip() == _WARM for line in child.stdout or ())
            for child, errors in children:
                output = child.communicate("\n")[0]
                if child.returncode:
                    lines = errors.read_text(errors="replace").strip().splitlines()
                    yield lines[-1] if lines else f"exit status {child.returncode}"
                else:
                    yield Timing(*json.loads(output.splitlines()[-1]))


def _start(
    case: Case, side: str, budget_seconds: float, profile: bool, stack: contextlib.ExitStack
) -> tuple[subprocess.Popen[str], Path]:
    """The process, and the file that takes its errors."""
    cache = stack.enter_context(tempfile.TemporaryDirectory())
    errors = Path(cache, "errors")
    environment = {"JAFFECT_CACHE": cache, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    environment |= {"OPENBLAS_CORETYPE": "", "OPENBLAS_L2_SIZE": ""}  # NumPy picks its own kernel.
    line = [sys.executable, "-m", "benchmarks", f"--budget={budget_seconds}"]
    if profile and case.profiled and side == "jaffect":
        line, environment = [*line, "--profile"], environment | profiling.environment(cache)
    child = subprocess.Popen(
        [*line, "--child", case.name, side],
        env={**os.environ, **environment, **case.sides[side].environment},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stack.enter_context(errors.open("w")),
        text=True,
    )
    stack.callback(child.kill)
    return child, errors
