"""Times jaffect beside its peers, on this machine, in one run."""

import argparse
import importlib
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import harness, limits


def _cases() -> dict[str, harness.Case]:
    """Modules without cases may import libraries that would count towards every side's memory."""
    files = sorted(Path(__file__).parent.glob("[!_]*.py"))
    names = [file.stem for file in files if "\nCASES" in file.read_text(encoding="utf-8")]
    modules = [importlib.import_module(f"benchmarks.{name}") for name in names]
    return {case.name: case for module in modules for case in module.CASES}


def _compare(
    case: harness.Case, measured: Iterator[harness.Timing | str], most: limits.Limits
) -> tuple[dict[str, Any], bool]:
    """Prints a row for each side. Returns the result, if any, and whether a side failed."""
    print(case.name, flush=True)
    timings, failed = dict[str, harness.Timing](), False
    for name, timing in zip(case.sides_here, measured, strict=False):
        if isinstance(timing, str):
            print(f"  {name:<42}not run: {timing}", flush=True)
            failed |= not timing.startswith("ModuleNotFoundError")
            continue
        ratio = f"{timing.seconds / next(iter(timings.values())).seconds:.2f}x" if timings else ""
        ratio *= case.sides_here[0] in timings
        share = most.share(case, timing.seconds)
        figures = f"{timing[0]:>10.1f}{1e3 * timing[1]:>11.2f}{timing[2]:>9.0f}"
        print(f"  {name:<42}{figures}{f'{share:.0%}' if share else '':>10}{ratio:>12}", flush=True)
        if timing.profile:
            print("    " + ", ".join(f"{kind} {own:.0%}" for kind, own in timing.profile.items()))
        timings[name] = timing
    if case.sides_here[0] not in timings:
        return {}, failed
    ours, *peers = timings
    peer = min(peers, key=lambda name: timings[name].seconds, default=None)
    result = {
        "name": case.name,
        "peer": peer,
        "seconds": timings[ours].seconds,
        "peer_seconds": timings[peer].seconds if peer else None,
        "share_of_limit": most.share(case, timings[ours].seconds),
        "sides": {name: timing._asdict() for name, timing in timings.items()},
    }
    return result, failed


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/benchmark", description=__doc__)
    parser.add_argument("only", nargs="*", help="run the cases whose names hold these words")
    parser.add_argument("--json", type=Path, help="also write the results here")
    parser.add_argument("--quick", action="store_true", help="a case of each kind, timed briefly")
    parser.add_argument("--budget", type=float, help="seconds of timing for each side (3; or 1)")
    parser.add_argument("--profile", action="store_true", help="on a CPU, say where our time goes")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    flags, cases = parser.parse_args(), _cases()
    budget = (1 if flags.quick else 3) if flags.budget is None else flags.budget
    if flags.child:
        case = (cases | {limits.CASE.name: limits.CASE})[flags.child[0]]
        harness.time_here(case, flags.child[1], budget, flags.profile)
        return 0

    chosen = [
        case
        for case in cases.values()
        if any(word in case.name for word in flags.only or [""]) and case.quick >= flags.quick
    ]
    if not chosen:
        parser.error("no case has such a name; there are:\n  " + "\n  ".join(cases))
    most, results, failed = limits.Limits.measure(min(budget, 1)), list[Any](), False
    print("Limits: {:.0f} GFLOP/s; {:.0f} in 16 bits; {:.0f} GB/s".format(*(x / 1e9 for x in most)))
    print(f"{'':<44}{'compile s':>10}{'steady ms':>11}{'peak MB':>9}{'of limit':>10}  jaffect is")
    chosen = [case for case in chosen if case.sides_here]
    sides = [(case, name) for case in chosen for name in case.sides_here]
    measured = harness.time_apart(sides, budget, flags.profile and not harness.ON_GPU)
    for case in chosen:
        result, broke = _compare(case, measured, most)
        results, failed = results + [result] * bool(result), failed or broke
        if flags.json:
            flags.json.write_text(json.dumps(results, indent=2) + "\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
