"""What this process may use of the host's processor."""

import os
import re
from pathlib import Path


def cores() -> int:
    """Under Slurm or `taskset`, these are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def multiplies_bfloat16() -> bool:
    """Whether Linux lists such instructions. Without them, bfloat16 is slower than float32."""
    listing = Path("/proc/cpuinfo")
    return listing.exists() and bool(re.search(r"[ _]bf16\b", listing.read_text()))
