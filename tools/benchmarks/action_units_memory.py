"""Measures the time and peak memory of `jaffect train` on a corpus of DISFA's size.

PYTHONPATH=tools python -m benchmarks.action_units_memory [FRAMES]

It writes 27 videos of noise, small enough to be taken as crops, and their manifest. Neither the
count of steps nor the size of the frames changes what a run keeps, so both are small.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

_SUBJECTS, _FRAMES, _SIDE = 27, 4845, 48
_UNITS = (1, 2, 4, 5, 6, 9, 12, 15, 17, 20, 25, 26)


def _corpus(folder: Path, frames: int) -> Path:
    rng, parts = np.random.default_rng(0), []
    for subject in range(_SUBJECTS):
        file, codec = f"{subject}.avi", cv2.VideoWriter.fourcc(*"MJPG")
        writer = cv2.VideoWriter(str(folder / file), codec, 20, (_SIDE, _SIDE))
        for frame in rng.integers(256, size=(frames, _SIDE, _SIDE, 3), dtype=np.uint8):
            writer.write(frame)
        writer.release()
        labels = pd.DataFrame(rng.binomial(5, 0.03, (frames, len(_UNITS))), columns=_UNITS)
        parts.append(
            labels.add_prefix("AU").assign(file=file, subject=subject, frame=range(frames))
        )
    pd.concat(parts).to_csv(folder / "faces.csv", index=False)
    return folder / "faces.csv"


def main(frames: int = _FRAMES) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data, start = _corpus(Path(folder), frames), time.perf_counter()
        command = [sys.executable, "-m", "jaffect", "train", "--config=au_cnn", f"--data={data}"]
        options = [f"--workdir={folder}/run", "--config.split.folds=2", "--config.train.steps=40"]
        subprocess.run(command + options, env=os.environ | {"JAFFECT_CACHE": folder}, check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    print(f"{_SUBJECTS * frames:,} frames: {time.perf_counter() - start:.0f} s, {peak:.0f} MB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
