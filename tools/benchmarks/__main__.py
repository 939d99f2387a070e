"""Times jaffect beside its peers, on this machine, in one run."""

import argparse
import importlib
import json
import os
import pkgutil
import shutil
import sys
from pathlib import Path

from benchmarks import harness

# These have no cases, and import libraries that would count towards every side's memory.
_HELPERS = ("__main__", "glottal_accuracy", "twins")


def _cases() -> dict[str, harness.Case]:
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    modules = [
        importlib.import_module(f"benchmarks.{name}") for name in names if name not in _HELPERS
    ]
    return {case.name: case for module in modules for case in getattr(module, "CASES", ())}


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/benchmark", description=__doc__)
    parser.add_argument("only", nargs="*", help="run the cases whose names hold these words")
    parser.add_argument("--json", type=Path, help="also write the results here")
    parser.add_argument("--budget", type=float, default=5, help="seconds of timing for each side")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    flags, cases = parser.parse_args(), _cases()
    if flags.child:
        print(json.dumps(harness.time_here(cases[flags.child[0]], flags.child[1], flags.budget)))
        return 0

    gpu = shutil.which("nvidia-smi") and os.environ.get("CUDA_VISIBLE_DEVICES") != ""
    platform, results, failed = "gpu" if gpu else "cpu", [], False
    print(f"{'':<44}{'compile s':>10}{'steady ms':>11}{'peak MB':>9}{'jaffect is':>12}")
    for case in cases.values():
        if flags.only and not any(word in case.name for word in flags.only):
            continue
        print(case.name, flush=True)
        timings: dict[str, harness.Timing] = {}
        for name, side in case.sides.items():
            if side.only_on not in ("", platform):
                continue
            timing = harness.time_apart(case, name, flags.budget)
            if isinstance(timing, str):
                print(f"  {name:<42}not run: {timing}", flush=True)
                failed |= not timing.startswith("ModuleNotFoundError")
                if timings:
                    continue
                break
            ratio = (
                f"{timing.seconds / next(iter(timings.values())).seconds:.2f}x" if timings else ""
            )
            figures = f"{timing[0]:>10.1f}{1e3 * timing[1]:>11.2f}{timing[2]:>9.0f}"
            print(f"  {name:<42}{figures}{ratio:>12}", flush=True)
            timings[name] = timing
        if len(timings) > 1:
            ours, *peers = timings
            peer = min(peers, key=lambda name: timings[name].seconds)
            best = {"peer": peer, "peer_seconds": timings[peer].seconds}
            sides = {name: timing._asdict() for name, timing in timings.items()}
            results.append(
                {"name": case.name, "seconds": timings[ours].seconds, **best, "sides": sides}
            )
    if flags.json:
        flags.json.write_text(json.dumps(results, indent=2) + "\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
