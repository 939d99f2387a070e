"""Glottal inverse filtering, voice features and dictionary training, on synthetic vowels."""

import functools
from concurrent import futures

import numpy as np

from benchmarks.harness import CORES, KEEP_MEMORY, Case, Side, Work

_ATOMS, _ORDER, _SPARSITY = 512, 20, 16.0


def syllables(count: int) -> list[np.ndarray]:
    """Clips of 3 s: four vowels with pauses, so that two thirds are voiced, as in speech."""
    from jaffect.dsp import synthesis

    rng = np.random.default_rng(0)

    def syllable(phonation: str) -> np.ndarray:
        return np.append(rng.normal(0, 1e-3, 4000), synthesis.random_vowel(rng, phonation).speech)

    phonations = (*synthesis.PHONATIONS, "modal")
    return [np.concatenate(list(map(syllable, phonations)), dtype="f") for _ in range(count)]


def _jaffect(name: str, count: int) -> Work:
    from jaffect import engine, glottal

    engine.configure()
    clips = syllables(min(count, 50)) * max(1, count // 50)
    if name == "iaif":
        return functools.partial(glottal.iaif, np.stack(clips), 16_000)
    return functools.partial(glottal.voice_features, clips)


def _frame_loop(count: int) -> Work:
    from benchmarks import glottal_peers

    clips = [clip.astype(np.float64) for clip in syllables(count)]
    return lambda: [glottal_peers.iaif(clip) for clip in clips]


def _qcp(peer: bool) -> Work:
    """Both sides are given the closures."""
    from benchmarks import glottal_peers
    from jaffect import engine, glottal
    from jaffect.glottal import closed_phase

    engine.configure()
    clips = syllables(20)
    closures = [own.closures for own in glottal.excitation(clips)]
    if not peer:
        return functools.partial(closed_phase.inverse_filter, clips, closures)
    weights = [closed_phase.weights(len(clips[0]), own) for own in closures]
    return lambda: list(map(glottal_peers.qcp, clips, weights))


def _opensmile(count: int, threads: int) -> Work:
    import opensmile

    smile = opensmile.Smile("eGeMAPSv02", opensmile.FeatureLevel.LowLevelDescriptors)
    each, clips = futures.ThreadPoolExecutor(threads).map if threads > 1 else map, syllables(count)
    return lambda: list(each(lambda clip: smile(clip, 16_000), clips))


def _dictionary(side: str, frames: int, passes: int) -> Work:
    from benchmarks import glottal_peers
    from jaffect import engine
    from jaffect.glottal import dictionary, learning

    engine.configure()
    samples, grams, _ = dictionary.examples(syllables(40), _ORDER, raw=False)
    samples, grams = (np.resize(x, (frames, x.shape[1])) for x in (samples, grams))
    used = np.ones((1, frames), bool)
    atoms = learning.first_atoms(samples, used[0], (_ATOMS, _ORDER), "frames", 0)
    if side == "jaffect":  # Its last pass is one more than its iterations, and does as much work.
        return functools.partial(
            learning.fit,
            samples,
            grams,
            used,
            atoms[None],
            sparsity=_SPARSITY,
            iterations=passes - 1,
        )
    if side == "literal":
        return functools.partial(
            glottal_peers.literal_algorithm, samples, atoms[0], _SPARSITY, passes
        )
    arguments = (samples, grams, atoms[0], _SPARSITY, passes)
    return functools.partial(glottal_peers.vectorised_algorithm, *arguments)


def _training(name: str, peer: str, frames: int, passes: int) -> Case:
    sides = {
        "jaffect": Side(functools.partial(_dictionary, "jaffect", frames, passes)),
        f"NumPy, {peer}": Side(functools.partial(_dictionary, peer, frames, passes), KEEP_MEMORY),
    }
    flops = 2 * passes * frames * _ATOMS * 2 * _ORDER  # Each atom against each frame's moments.
    return Case(f"Glottal dictionary: {name}, {_ATOMS} atoms", sides, flops=flops)


CASES = [
    Case(
        "Glottal IAIF: 1 minute of sound",
        {
            "jaffect": Side(functools.partial(_jaffect, "iaif", 20)),
            "NumPy and SciPy, frame by frame": Side(
                functools.partial(_frame_loop, 20), KEEP_MEMORY
            ),
        },
        traffic=3 * 4 * 60 * 16_000,
        quick=True,
    ),
    Case(
        "Glottal IAIF: 30 minutes of sound",
        {"jaffect": Side(functools.partial(_jaffect, "iaif", 600))},
        traffic=3 * 4 * 1800 * 16_000,
    ),
    Case(
        "Glottal QCP: 1 minute of sound",
        {
            "jaffect": Side(functools.partial(_qcp, False)),
            "NumPy and SciPy, frame by frame": Side(functools.partial(_qcp, True), KEEP_MEMORY),
        },
        traffic=3 * 4 * 60 * 16_000,
    ),
    Case(
        "Glottal voice features: 150 s of sound",
        {
            "jaffect": Side(functools.partial(_jaffect, "voice", 50)),
            "openSMILE eGeMAPS": Side(functools.partial(_opensmile, 50, 1)),
            "openSMILE eGeMAPS, all cores": Side(
                functools.partial(_opensmile, 50, CORES), KEEP_MEMORY
            ),
        },
        traffic=4 * 150 * 16_000,
    ),
    _training("3 passes, 8k frames", "literal", 8192, 3),
    _training("8 passes, 98k frames", "vectorised", 98_304, 8),
]
