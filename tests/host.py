"""One of two hosts: `python host.py JOB FOLDER PORT HOST`. See test_hosts.py."""

import gc
import json
import os
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np

import jaffect
from jaffect import engine
from jaffect.data import face_sets
from jaffect.engine import checkpoints

TREE = {"single": np.arange(200_000, dtype="f").reshape(-1, 4), "double": np.array([np.pi])}


def toy(folder, host, dies):
    import test_engine

    def batches(first):
        (folder / f"first-{host}").write_text(str(first))
        for step, batch in enumerate(test_engine.batches(first), first):
            if dies and step == 24:
                while not (folder / "checkpoints/fit/8").exists():
                    if any(int(saved.name) > 8 for saved in folder.glob("checkpoints/fit/??")):
                        break
                    time.sleep(0.01)
                os._exit(9)
            own = engine.own_rows(batch["weight"])
            assert len(batch["x"][own]) == 6  # Of ten rows, in shares of three for each device.
            yield batch | {"x": batch["x"][own]}

    shared = test_engine.train(workdir=folder, batches=batches, checkpoint_seconds=0)
    spread = test_engine.train(members=(0, 1, 2, 0, 1))
    np.savez(folder / f"weights-{host}", shared.state.params["w"], spread.state.params["w"])
    checkpoints.save_step(folder / "together", 1, TREE)
    with mock.patch("os.path.exists", lambda _: not host):  # As if they had no disk in common.
        assert engine.hosts.common(folder) is None


def crops(folder):
    faces = face_sets.coded([folder / "faces.csv"], face_sets.Cropping(40, 64), 1).faces
    return faces[np.arange(len(faces))]


def tasks(folder, host):
    np.save(folder / f"faces-{host}", crops(folder))
    for name, (data, overrides) in json.loads((folder / "jobs.json").read_text()).items():
        result = jaffect.train(name, data, folder / name, quick=True, overrides=overrides)
    assert jaffect.train(name, data, folder / name, quick=True, overrides=overrides) == result
    try:
        jaffect.train(name, data, folder / "odd", quick=True, overrides=overrides | {"seed": host})
    except jaffect.InputError as error:
        print(error)


if __name__ == "__main__":
    gc.set_threshold(200_000)
    job, folder, port, host = sys.argv[1], Path(sys.argv[2]), sys.argv[3], int(sys.argv[4])
    if "SLURM_JOB_ID" in os.environ:
        jaffect.join_hosts(f"localhost:{port}", cluster="slurm")
    else:
        jaffect.join_hosts(f"localhost:{port}", 2, host)
    if job == "tasks":
        tasks(folder, host)
    else:
        toy(folder, host, job == "die" and host == 1)
