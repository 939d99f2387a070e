"""Tests run on four CPU devices (or on the GPU, if there is one), with a cache of their own."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import jax
import pytest
from hypothesis import settings

# The workers, which start after this, fill the cores: further threads would only spin.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
gc.set_threshold(200_000)  # As the launcher does.
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_default_matmul_precision", "highest")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and jax.default_backend() != "gpu":
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    from jaffect import engine

    os.environ["JAFFECT_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    engine.configure()


@pytest.fixture(scope="module")
def quick_compilation():
    """For modules whose runs are so small that compiling is nearly all their time."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
    jax.clear_caches()


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("JAFFECT_TEST_DATA"):
        pytest.skip("JAFFECT_TEST_DATA does not name a folder of real corpora")
    return Path(os.environ["JAFFECT_TEST_DATA"])


@pytest.fixture(scope="session")
def command():
    """Runs `jaffect WORDS...` in a new process."""

    def run(*words, **options):
        line = [sys.executable, "-m", "jaffect", *map(str, words)]
        return subprocess.run(line, capture_output=True, text=True, **options)

    return run
