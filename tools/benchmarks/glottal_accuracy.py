"""Measures the glottal toolbox against COVAREP's outputs, true flow and electroglottography.

PYTHONPATH=tools python -m benchmarks.glottal_accuracy DATA [--model=MODEL ...]

DATA holds the folders covarep_reference, glottal_vtl_synthetic and glottal_arctic_egg.
With `--vowels`, it is instead a new folder for a synthetic corpus to train a dictionary on.
"""

import argparse
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

_VTL_RATE, _VTL_FRAME, _VTL_MOST_LAG = 8000, 200, 8


def _error(ours: Any, theirs: np.ndarray) -> float:
    return np.max(np.linalg.norm(ours - theirs, axis=-1) / np.linalg.norm(theirs, axis=-1))


def _pearson(ours: np.ndarray, theirs: np.ndarray) -> float:
    return np.corrcoef(ours, theirs)[0, 1]


def against_covarep(data: Path) -> pd.DataFrame:
    """A row for each clip. Errors are relative, and the worst of the flow and its derivative."""
    import jax

    from jaffect import glottal
    from jaffect.data import audio
    from jaffect.glottal import adaptive, cycles, voice

    on_frames, rows = jax.jit(glottal.iaif_frames, static_argnums=1), {}
    for path in sorted((data / "covarep_reference").glob("*.npz")):
        theirs, clip = np.load(path), audio.read(path.with_suffix(".wav"))
        upright = clip * int(theirs["polarity"])
        sources = {
            "frame": on_frames(theirs["frames"].astype(np.float32), 16_000),
            "ola": glottal.iaif(upright, 16_000),
            "gci": adaptive.pitch_synchronous([upright], [theirs["gci_sample"]])[0],
        }
        row = {
            f"IAIF error, {name}": max(
                _error(own.flow, theirs[f"{name}_flow"]),
                _error(own.derivative, theirs[f"{name}_dflow"]),
            )
            for name, own in sources.items()
        }
        [(found, measured)], [table] = voice.analyse([clip]), glottal.voice_features([clip])
        frames = np.round(theirs["srh_time"] * 100).astype(int)
        row["polarity"] = float(found.polarity == theirs["polarity"])
        row["SRH voicing"] = np.mean(found.pitch.voiced[frames] == theirs["srh_vuv"])
        row["SRH F0"] = np.mean(found.pitch.f0_hz[frames] == theirs["srh_f0"])
        row["closures"] = np.isin(theirs["gci_sample"], found.closures).mean()
        _, own, other = np.intersect1d(measured.ends, theirs["gci_sample"], return_indices=True)
        for name, values in zip(cycles.MEASURES, measured.values[own].T, strict=True):
            row[f"cycles, {name}"] = _pearson(values, theirs[name.lower()][other])
        ours = pd.DataFrame(table, columns=voice.COLUMNS)
        matrix = pd.DataFrame(theirs["features"][: len(ours)], columns=theirs["feature_names"])
        voiced, known = matrix.VUV > 0, ours.MDQ > 0
        row["table, VUV"] = np.mean(ours.VUV == matrix.VUV)
        row["table, F0"] = np.mean(np.abs(ours.F0 - matrix.F0)[voiced] < 1)
        row["table, share measured"] = known[voiced].mean()
        for name in ("NAQ", "QOQ", "H1H2", "PSP", "MDQ", "peakSlope"):
            for scope, mask in {"measured": voiced & known, "voiced": voiced}.items():
                row[f"{scope} frames, {name}"] = _pearson(ours[name][mask], matrix[name][mask])
        rows[path.stem] = row
    return pd.DataFrame.from_dict(rows, orient="index")


def methods() -> dict[str, Callable[..., Any]]:
    from jaffect import glottal

    synchronous = functools.partial(glottal.iaif, pitch_synchronous=True)
    return {"IAIF": glottal.iaif, "IAIF, pitch-synchronous": synchronous, "QCP": glottal.qcp}


def against_true_flow(data: Path, chosen: Mapping[str, Callable[..., Any]]) -> pd.DataFrame:
    """Each sentence's mean correlation over the 25 ms frames in which the folds vibrate.

    Methods run at 16 kHz and are scored at the truth's 8 kHz. Sound takes about half a millisecond
    to reach the lips, so each sentence and method is given its best delay up to 1 ms.
    """
    import soundfile
    from scipy import signal

    from jaffect.data import audio
    from jaffect.dsp import tiling
    from jaffect.glottal import agreement

    rows: dict[str, dict[str, float]] = {}
    for path in sorted(data.glob("glottal_vtl_synthetic/*/*_GlottalFlowDerivative.wav")):
        speech = audio.read(path.with_name(path.name.replace("_GlottalFlowDerivative", "")))
        truth = tiling.windows(soundfile.read(path)[0][:-_VTL_FRAME], _VTL_FRAME)
        starts = np.arange(0, len(truth), _VTL_RATE // 100)
        levels = truth[starts].std(axis=1)
        starts, row = starts[levels > 0.2 * levels.max()], rows.setdefault(path.parent.name, {})
        for name, method in chosen.items():
            estimate = signal.resample_poly(method(speech, 16_000).derivative, 1, 2)
            frames = tiling.windows(np.pad(estimate, (0, _VTL_RATE)), _VTL_FRAME)
            row[name] = max(
                agreement.compare(frames[starts + lag], truth[starts])[:, 0].mean()
                for lag in range(_VTL_MOST_LAG + 1)
            )
    return pd.DataFrame.from_dict(rows, orient="index")


def against_egg(data: Path) -> pd.DataFrame:
    """The usual scores for closures: each true cycle should hold exactly one."""
    from scipy import signal

    from jaffect import glottal
    from jaffect.data import audio

    rows = {}
    for path in sorted(data.glob("glottal_arctic_egg/speech/*.flac")):
        slope = -np.diff(audio.read(path.parents[1] / "egg" / path.name))
        true = signal.find_peaks(slope, height=0.15 * slope.max(), distance=48)[0]
        early, own, late = true[:-2], true[1:-1], true[2:]
        inside = np.maximum(own - early, late - own) < 320
        found = glottal.excitation([audio.read(path)])[0].closures
        first, after = np.searchsorted(found, np.array([early + own, own + late])[:, inside] / 2)
        hits = after - first == 1
        errors_ms = (found[first[hits]] - own[inside][hits]) / 16
        rows[path.stem] = {
            "cycles": inside.sum(),
            "identified": hits.mean(),
            "missed": np.mean(after == first),
            "false alarms": np.mean(after - first > 1),
            "median delay, ms": np.median(errors_ms),
            "deviation, ms": errors_ms.std(),
            "within 0.25 ms of that delay": np.mean(abs(errors_ms - np.median(errors_ms)) <= 0.25),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def write_vowels(folder: Path, speakers: int = 900, seconds: float = 0.3) -> Path:
    """Writes one vowel by each of many invented speakers, and returns their manifest's path."""
    import soundfile

    from jaffect.dsp import synthesis

    rng, names = np.random.default_rng(1), np.resize(list(synthesis.PHONATIONS), speakers)
    table = pd.DataFrame({"speaker": [f"voice{i}" for i in range(speakers)], "label": names})
    table["file"] = table.speaker + ".wav"
    folder.mkdir(parents=True)
    for file, name in zip(table.file, names, strict=True):
        soundfile.write(folder / file, synthesis.random_vowel(rng, name, seconds).speech, 16_000)
    table.to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def main() -> None:
    import jaffect

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", action="append", default=[], help="a dictionary to score too")
    parser.add_argument("--vowels", action="store_true")
    flags = parser.parse_args()
    if flags.vowels:
        print(write_vowels(flags.data))
        return
    jaffect.engine.configure()
    chosen = methods() | {name: jaffect.load(name).inverse_filter for name in flags.model}
    for table in (
        against_covarep(flags.data),
        against_true_flow(flags.data, chosen),
        against_egg(flags.data),
    ):
        print(table.T.assign(mean=table.mean()).round(4).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
