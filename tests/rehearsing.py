"""Runs what a user would type, in this process and at the smallest size that still trains."""

import contextlib
import json
import logging
import os
import shutil
import socket

import invented
import numpy as np
import pandas as pd
import soundfile
import tiny_whisper

from jaffect.data import synthetic
from jaffect.launch import main
from jaffect.tasks import settings
from jaffect.tasks import workdir as workdirs

_SPEECH = {"split.folds": 2, "encoder_layers": 1, "blstm_size": 4, "embed.size": 4}
_SPEECH |= {"train.epochs": 1, "embed.epochs": 1, "train.crop_frames": 32}
_IMA = {"dimensions": (4,), "width": (8,), "layers": 1, "baselines": "", "sweep": (0.5,)}
for _stage in ("autoencoder", "critic", "importance", "classifier"):
    _IMA |= {f"{_stage}.epochs": 0.1, f"{_stage}.least_steps": 20, f"{_stage}.batch_size": 16}
# By task. A setting that one of its configs lacks is passed over.
TINY = {
    "ser": _SPEECH,
    "ser_whisper": {"encoder": "encoder"},
    "glottal": {"atoms": 8, "synthetic_voices": 1, "split.folds": 3, "train.iterations": 1},
    "avd": {"widths": (8,), "grid.step": 1, "train.epochs": 1, "train.least_steps": 20},
    "au": {"faces.side": 20, "network.filters": (4, 4), "network.kernel": 3, "network.hidden": 8}
    | {"normalise.subject_mean": False, "train.steps": 8, "train.batch_size": 8},
    "lm": {"model.size": 8, "model.layers": 1, "train.batch_size": 2, "train.least_steps": 20}
    | {"train.most_steps": 20, "affect.hidden": 4, "speech.size": 4, "study.sentences": 10},
    **dict.fromkeys(("ima", "ima_digits", "ima_words"), _IMA | {"neighbours": (2,)}),
}


def tiny(config):
    resolved = settings.resolve(config)
    known = dict(settings.flatten(resolved))
    return {key: value for key, value in TINY.get(resolved.task, {}).items() if key in known}


def flags(config):
    return [f"--config.{key}={value}" for key, value in tiny(config).items()]


def parse(*words):
    return main._parse(["jaffect", *map(str, words)])


def run(*words):
    """The exit status of `jaffect WORDS...`."""
    log = logging.getLogger("jaffect")
    before = log.handlers, log.propagate, log.level
    try:
        return main._run(parse(*words))
    finally:
        log.handlers, log.propagate = before[:2]
        log.setLevel(before[2])


@contextlib.contextmanager
def shrunk(patch, folder, finished):
    """Works in `folder`, offline, with every config tiny. Runs in `finished` are not done twice."""
    resolve, run_once = settings.resolve, workdirs.run_once

    def small(config, quick=False, overrides=None):
        given = resolve(config, quick, overrides)
        own = TINY.get(given.task, {})
        known = {key: own[key] for key, _ in settings.flatten(given) if key in own}
        return resolve(config, True, dict(overrides or {}) | known)

    def once(workdir, identity, *others, **more):
        key = json.dumps(identity, sort_keys=True)
        if key in finished and not workdir.exists():
            shutil.copytree(finished[key], workdir)
        result = run_once(workdir, identity, *others, **more)
        finished.setdefault(key, workdir.resolve())
        return result

    def offline(*_):
        raise OSError("tests do not use the network")

    patch.chdir(folder)
    patch.setattr(socket.socket, "connect", offline)
    patch.setattr(socket, "getaddrinfo", offline)
    patch.setattr(settings, "resolve", small)
    patch.setattr(workdirs, "run_once", once)
    yield


def _speech(folder):
    import scipy.io

    from jaffect.data import covarep

    for name, voices, seed in (("corpus", "voices", 0), ("other", "others", 1)):
        table = pd.read_csv(synthetic.write_corpus(folder / voices, 8, 1, seed))
        table = table.assign(file=f"{voices}/" + table["file"], speaker=name + table["speaker"])
        table.to_csv(folder / f"{name}.csv", index=False)
        (folder / voices / "manifest.csv").unlink()
    for name in ("clips", "speech"):
        shutil.copytree(folder / "others/voice01", folder / name)
    for name in ("clip.wav", "a.wav"):
        shutil.copy(folder / "clips/sad_1.wav", folder / name)
    soundfile.write(folder / "interview.flac", invented.voice("interview", 7), 16_000)
    for i in table.index:
        values = np.random.default_rng(i).random((60, 74))
        names = np.array(covarep.COLUMNS, object)
        scipy.io.savemat(folder / f"others/{i}.mat", {"features": values, "names": names})
    table["file"] = [f"others/{i}.mat" for i in table.index]
    table.to_csv(folder / "covarep.csv", index=False)


def _words(folder):
    lines, words = [invented.sentence(i) for i in range(120)], []
    for i, part in enumerate(("train", "valid", "test")):
        invented.write(folder / f"text/{part}.txt", "\n".join(lines[i::3]))
    chat = {"text": [invented.sentence(-i) for i in range(120)], "speaker": np.arange(120) // 15}
    pd.DataFrame(chat).to_csv(folder / "chat.csv", index=False)
    for i in range(48):
        file, said = f"aligned/s{i // 8}/{i}.wav", invented.sentence(i, 4).split()
        invented.sound(folder / file)
        invented.textgrid((folder / file).with_suffix(".TextGrid"), said)
        words += [(file, f"s{i // 8}", w, k * 0.15, k * 0.15 + 0.15) for k, w in enumerate(said)]
    table = pd.DataFrame(words, columns=["file", "speaker", "word", "start", "end"])
    table.to_csv(folder / "words.csv", index=False)
    names = "1\tposemo\n2\tnegemo\n3\tanger\n4\tsad\n5\tanx"
    invented.write(folder / "liwc.dic", f"%\n{names}\n%\nlove\t1\nhate\t2\t3\nsad\t4\nworr*\t5\n")


def _tables(folder):
    rng = np.random.default_rng(0)
    for name, first in (("ratings", 0), ("other-ratings", 6)):
        table = pd.DataFrame(rng.normal(size=(60, 12))).add_prefix("f")
        table[["arousal", "valence", "dominance"]] = rng.uniform(1, 5, (60, 3))
        table.assign(speaker=first + table.index // 10).to_csv(folder / f"{name}.csv", index=False)
    label = np.arange(120) % 3
    face, voice = rng.normal(label[:, None], size=(2, 120, 5))
    np.savez(folder / "pairs.npz", face=face, voice=voice, label=label, group=np.arange(120) // 10)
    rows = [(f"faces/{i}.png", i // 6, i % 2, i // 2 % 2) for i in range(36)]
    for file in ["photo.jpg", *(row[0] for row in rows)]:
        invented.photo(folder / file)
    table = pd.DataFrame(rows, columns=["file", "subject", "AU1", "AU12"])
    table.to_csv(folder / "faces.csv", index=False)
    invented.video(folder / "video.mp4", 3)


def mnist(folder):
    rng, arrays = np.random.default_rng(0), {}
    for part, count in (("train", 1500), ("test", 600)):
        arrays[f"x_{part}"] = rng.integers(0, 256, (count, 28, 28), np.uint8)
        arrays[f"y_{part}"] = np.arange(count, dtype=np.uint8) % 3
    folder.mkdir(parents=True)
    np.savez(folder / "mnist.npz", **arrays)


def inputs(tmp_path_factory):
    """A folder with an invented file for each name that the manual's examples use."""
    if not (folder := tmp_path_factory.getbasetemp() / "examples").exists():
        for write in (_speech, _words, _tables):
            write(folder)
        mnist(folder / "data/mnist")
        tiny_whisper.write(folder / "encoder")
        for name in invented.CORPORA:
            os.symlink(invented.corpus(name, tmp_path_factory), folder / "data" / name)
    return folder
