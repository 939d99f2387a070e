"""Where the devices' time goes in one round of work, from JAX's trace on a CPU."""

import collections
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

_CONTAINERS = r"while|cond|call"
_KINDS = {
    "products": r"dot|convolution",
    "exchanges": r"all-reduce|psum",
    "copies": r"copy|transpose|concatenate|.*dynamic.(update.)?slice|wrapped_slice|bitcast_bitcast",
    "arithmetic": r"",
}


def environment(folder: str) -> dict[str, str]:
    """Has XLA list its operations, whose names alone do not say which are products."""
    return {"XLA_FLAGS": f"--xla_dump_to={folder} --xla_dump_hlo_as_text"}


def _products(folder: Path) -> set[tuple[str, str]]:
    """By module and name, the library calls that multiply matrices."""
    return {
        (file.name.split(".")[1], name)
        for file in folder.glob("*after_optimizations.txt")
        for name in re.findall(r'%(\S+) = .*kind=kCustom.*dot_general"', file.read_text())
    }


def _operations(trace: Any) -> Iterator[tuple[dict[str, Any], float, float]]:
    """What is known of each, and its start and end. One that threads share ends in a later mark."""
    events = [(e, dict(e.stats)) for p in trace.planes for line in p.lines for e in line.events]
    ends = {about["_c"]: event.start_ns for event, about in events if "_c" in about}
    for event, about in events:
        if "hlo_op" in about:
            yield about, event.start_ns, max(event.end_ns, ends.get(about.get("_p"), 0))


def shares(work: Callable[[], object], folder: Path) -> dict[str, float]:
    """Each kind of operation's share of the round, and the share in which devices await the host.

    Tracing costs a microsecond or so for each operation, which inflates the small ones.
    """
    import jax

    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with jax.profiler.trace(folder, profiler_options=options):
        start = time.perf_counter_ns()
        work()
        whole = (time.perf_counter_ns() - start) * jax.local_device_count()
    trace = jax.profiler.ProfileData.from_file(str(next(folder.rglob("*.xplane.pb"))))
    times, spans = collections.defaultdict[tuple, float](float), collections.defaultdict(list)
    for about, begins, ends in _operations(trace):
        spans[about["device_ordinal"]].append((begins, ends))
        if not re.match(_CONTAINERS, about["hlo_op"]):
            times[about["hlo_module"], about["hlo_op"]] += ends - begins
    busy = 0.0
    for begins, ends in (np.array(sorted(own)).T for own in spans.values()):
        reached = np.maximum.accumulate(ends)  # Operations overlap, and loops hold others.
        busy += np.sum(reached - np.maximum(begins, np.r_[0, reached[:-1]])) / whole
    found, products = dict.fromkeys(_KINDS, 0.0), _products(folder)
    for key, own in times.items():
        kind = next(kind for kind, names in _KINDS.items() if re.match(names, key[1]))
        found["products" if key in products else kind] += busy * own / sum(times.values())
    return found | {"host": 1 - busy}
