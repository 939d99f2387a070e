"""The benchmark's own machinery, and its training steps lowered for other hardware."""

import json
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest

from benchmarks import action_units, blstm, ima, language, multitask, speech_steps

STEPS = {
    "blstm": lambda: blstm._jaffect(1, 4, 8),
    "autoencoder": lambda: speech_steps._jaffect("denoising", 2),
    "mlp": lambda: speech_steps._jaffect("mlp", 2),
    "recurrent": lambda: speech_steps._jaffect("recurrent", 1),
    "ima": lambda: ima._steps(8, 8, ()),
    "importance": lambda: ima._steps(8, 2, [0.9]),
    "affect_lm": lambda: language._train((1.0,), 4, "bfloat16"),
    "avd": lambda: multitask._jaffect(46, 16, False, 2),
    "au": lambda: action_units._train(1),
}


@pytest.mark.slow
def test_it_writes_each_case_with_its_peer(tmp_path):
    tool, output = Path(__file__).parents[1] / "tools/benchmark", tmp_path / "figures.json"
    flags = "--quick", "--profile", "--budget=0.01", f"--json={output}"
    subprocess.run([tool, *flags, "IAIF"], check=True)
    (row,) = json.loads(output.read_text())
    assert row["name"].startswith("Glottal IAIF") and row["peer"].startswith("NumPy")
    assert row["peer_seconds"] == row["sides"][row["peer"]]["seconds"]
    assert row["seconds"] == row["sides"]["jaffect"]["seconds"] and row["share_of_limit"] > 0
    profile = row["sides"]["jaffect"]["profile"]
    assert sum(profile.values()) == pytest.approx(1) and profile["arithmetic"] > 0


@pytest.mark.parametrize("name", STEPS)
def test_a_step_lowers_for_accelerators(name, monkeypatch):
    with monkeypatch.context() as patch:  # Only the state's shapes matter.
        patch.setattr(jax, "jit", lambda function: lambda *given: jax.eval_shape(function, *given))
        work = STEPS[name]()
    batch = {key: x for key, x in work._batch.items() if key != "weight"}

    def member(state, carry, weight, constants, batch):
        batch = batch | {"weight": weight, "row": np.arange(len(weight))}
        return work._stage.step(state, carry, batch, constants, jax.random.key(0))

    members = jax.vmap(member, (0, 0, 0, 0, None))
    step = jax.jit(jax.vmap(members, None, None, axis_name="rows", axis_size=1))
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    given = work._state, work._carry, work._batch["weight"], work._constants, batch
    lowered = jax.export.export(step, platforms=("cuda", "tpu"))(*given)
    assert "dot_general" in lowered.mlir_module() and "custom_call" not in lowered.mlir_module()
