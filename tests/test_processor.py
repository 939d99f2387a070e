import os

import jax
import pytest

from jaffect import processor
from jaffect.models import products


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_cores_are_those_that_the_process_may_use():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert processor.cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize(
    ("backend", "listing", "chosen"),
    [
        ("cpu", "flags : avx2 f16c avx512_bf16 clzero", "bfloat16"),
        ("cpu", "Features : asimd i8mm bf16", "bfloat16"),
        ("cpu", "flags : avx2 f16c avx512f", "float32"),
        ("cpu", None, "float32"),
        ("gpu", "flags : avx2", "bfloat16"),
    ],
)
def test_bfloat16_is_not_emulated(monkeypatch, tmp_path, backend, listing, chosen):
    if listing:
        (tmp_path / "cpuinfo").write_text(listing + "\n")
    monkeypatch.setattr(processor, "Path", lambda _: tmp_path / "cpuinfo")
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    assert products.worthwhile("bfloat16") == chosen
    assert products.worthwhile("float32") == "float32"
