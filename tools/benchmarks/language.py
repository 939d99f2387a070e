"""Affect-LM with 2 x 200 cells and 10,000 words: training with Adam, and generating.

PyTorch runs equation 6.3 as it is written, and also with the short cuts that jaffect takes.
"""

import dataclasses
import functools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import harness, training
from benchmarks.harness import KEEP_MEMORY, ON_GPU, Case, Side, Work
from jaffect import processor

WORDS, SIZE, WINDOW = 10_000, 200, 20
_DROPOUT, _PROMPT, _LONGEST = 0.15, [5, 6, 7], 40
_SENTENCES = 100_000 if ON_GPU else 3000
_END_SHARE = 1 / 12
_FEATURES, _CELLS, _SCORED = 93, 64, 65_536
_WEIGHTS = 16 * SIZE**2 + WORDS * SIZE


def _categories() -> np.ndarray:
    return np.random.default_rng(0).choice(np.array([0] * 20 + [1, 2, 6, 10, 18], np.uint8), WORDS)


def _batch(rows: int) -> dict[str, np.ndarray]:
    rng, limits = np.random.default_rng(0), {"word": WORDS, "affect": 32, "target": WORDS}
    return {name: rng.integers(most, size=(rows, WINDOW)) for name, most in limits.items()}


def _speech(rows: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((rows, WINDOW, _FEATURES), np.float32)


def _train(strengths: tuple[float, ...], rows: int, precision: str, term: str = "affect") -> Work:
    from jaffect import engine
    from jaffect.models import language, language_loss

    engine.configure()
    model, count = (
        language.LanguageModel(WORDS, term=term, speech_size=_CELLS, precision=precision),
        len(strengths),
    )
    batch: dict[str, Any] = {name: array.astype(np.int32) for name, array in _batch(rows).items()}
    batch |= {"fresh": np.zeros((rows, WINDOW), bool), "weight": np.ones((count, rows), "f")}
    batch |= {"speech": _speech(rows)} if term == "speech" else {}
    shared = {"seed": np.int32(0), "dropout": np.float32(_DROPOUT), "categories": _categories()}
    shared["penalty"] = np.float32(0)
    constants = engine.stack([shared | {"strength": np.float32(own)} for own in strengths])

    state = engine.initial_state(
        lambda key, _: model.initial(key, _FEATURES), training.adam, constants
    )
    step = engine.gradient_step(language_loss.build(model), training.adam)
    carry = engine.stack([model.start(rows)] * count)
    stage = {"steps_per_call": 16, "members_at_once": 16}
    return training.EngineSteps(
        step, state, constants, batch, training.round_steps(len(strengths)), carry, **stage
    )


def _train_twin(
    strengths: tuple[float, ...], rows: int, precision: str, table: bool, mode: str
) -> Work:
    from benchmarks.language_twin import AffectLM

    models = [
        AffectLM(_categories(), rows, precision, table, term=own > 0, dropout=_DROPOUT)
        for own in strengths
    ]
    return training.torch_steps(
        models, [x.T for x in _batch(rows).values()], training.round_steps(len(strengths)), mode
    )


def _train_speech_twin(rows: int, mode: str) -> Work:
    from benchmarks.language_twin import SpeechLM

    model, batch = SpeechLM(WORDS, rows, _FEATURES, _CELLS, dropout=_DROPOUT), _batch(rows)
    arrays = [x.swapaxes(0, 1) for x in (batch["word"], _speech(rows), batch["target"])]
    return training.torch_steps([model], arrays, training.round_steps(1), mode)


def _score(peer: bool) -> Work:
    """Held-out perplexity, in float32."""
    rng = np.random.default_rng(0)
    words = rng.integers(WORDS, size=_SCORED) * (np.arange(_SCORED) % 16 < 15)
    affect = rng.integers(32, size=_SCORED)
    if peer:
        import torch

        from benchmarks.language_twin import AffectLM

        device, rows = training.torch_device(), 64
        model = AffectLM(_categories(), rows, "float32", table=True).to(device).eval()
        given = torch.from_numpy(np.stack([words, affect, np.roll(words, -1)])).view(3, rows, -1).mT
        return torch.no_grad()(
            lambda: float(sum(model.loss(*part) for part in given.to(device).split(16, dim=1)))
        )

    import jax

    from jaffect import engine
    from jaffect.data.text.streams import Stream
    from jaffect.models import language
    from jaffect.tasks.lm.network import Network

    engine.configure()
    module = language.LanguageModel(WORDS, term="affect")
    weights = {"params": jax.jit(module.initial)(jax.random.key(0)), "categories": _categories()}
    stream = Stream(words.astype(np.int32), np.arange(_SCORED) % 1024 == 0, affect.astype(np.uint8))
    return functools.partial(Network(module, jax.device_get(weights), 1.0).losses, stream)


def _end_bias() -> float:
    """Makes untrained sentences 12 words long on average, as a conversation's are."""
    return float(np.log(WORDS * _END_SHARE / (1 - _END_SHARE)))


def _generate(precision: str) -> Work:
    import jax

    from jaffect import engine
    from jaffect.models import language, sampling

    engine.configure()
    model = language.LanguageModel(WORDS, term="affect", precision=precision)
    params = jax.jit(model.initial)(jax.random.key(0))
    params["bias"] = params["bias"].at[language.END].set(_end_bias())
    prompt = np.zeros(sampling.LONGEST + 1, np.int32)
    prompt[1:4] = _PROMPT
    request = sampling.Request(prompt, 4, 6, np.zeros(WORDS, "f"), 3.0, 1.0, 0)
    weights = {"params": params, "categories": _categories()}
    return lambda: sampling.sample(model, weights, request, _SENTENCES, _LONGEST)


def _generate_twin(precision: str, table: bool) -> Work:
    from benchmarks.language_twin import END, AffectLM

    model = AffectLM(_categories(), 1, precision, table).to(training.torch_device()).eval()
    model.bias.data[END] = _end_bias()
    rows = 32_768 if ON_GPU else 512
    return lambda: model.generate(_PROMPT, 6, 3.0, _SENTENCES, _LONGEST, rows)


def _training(name: str, strengths: tuple[float, ...], rows: int, precision: str) -> Case:
    shape = strengths, rows, precision
    twin: Callable[..., Work] = functools.partial(_train_twin, *shape)
    # `torch.compile` does not trace `torch.nn.LSTM`, but it fuses the softmax.
    tuned = training.torch_sides(functools.partial(twin, True), compiles=len(strengths) == 1)
    sides = {
        "jaffect": Side(functools.partial(_train, *shape)),
        "PyTorch, eq. 6.3 as written": Side(functools.partial(twin, False, "eager"), KEEP_MEMORY),
        **{f"{name}, table": side for name, side in tuned.items() if name != "PyTorch"},
    }
    flops = 6 * _WEIGHTS * rows * WINDOW * len(strengths)
    return Case(
        name, sides, training.round_steps(len(strengths)), flops, half=precision == "bfloat16"
    )


def _generation(precision: str) -> Case:
    twin = functools.partial(_generate_twin, precision)
    sides = {
        "jaffect": Side(functools.partial(_generate, precision)),
        "PyTorch, multinomial": Side(functools.partial(twin, False), KEEP_MEMORY),
        "PyTorch, searchsorted": Side(functools.partial(twin, True), KEEP_MEMORY),
    }
    drawn = 1 + (1 - (1 - _END_SHARE) ** (_LONGEST - 1)) / _END_SHARE  # With the end token.
    name = f"Affect-LM generation: {_SENTENCES:,} sentences, {precision}"
    flops = 2 * _WEIGHTS * drawn * _SENTENCES
    return Case(name, sides, 1, flops, half=precision == "bfloat16")


def _command(peer: bool) -> Work:
    """Ten sentences from a model that has taken one step, so that its end token is as common."""
    folder, words = Path(os.environ["JAFFECT_CACHE"]), [f"w{i}" for i in range(WORDS - 3)]
    if peer:
        import torch

        from benchmarks.language_twin import END, AffectLM

        model = AffectLM(_categories(), 1, "float32", table=True)
        model.bias.data[END] = _end_bias()
        torch.save((model.state_dict(), [*words, "sad", "<eos>", "<unk>"]), folder / "twin")
        line = ["benchmarks.language_twin", str(folder / "twin")]
    else:
        import jaffect

        lines = np.random.default_rng(0).choice([*words, "sad"], (20_000, 11))
        np.savetxt(folder / "text.txt", lines, "%s")
        brief = {"text.vocabulary": WORDS, "train.most_steps": 1, "study.strengths": (0.0,)}
        jaffect.train("affect_lm", folder / "text.txt", folder / "run", quick=True, overrides=brief)
        line = ["jaffect", "generate", f"--model={folder / 'run'}", "--affect=sad", "--strength=3"]
    return harness.command(*line)


def _prepare(millions: float) -> Work:
    """From a table of conversations to the streams that training reads. Words follow Zipf's law."""
    from jaffect.tasks import settings
    from jaffect.tasks.lm import preparation

    rng, folder = np.random.default_rng(0), tempfile.TemporaryDirectory()
    words = np.array([f"w{i}{mark}" for i in range(60_000) for mark in ("", ",")], object)
    with Path(folder.name, "text.tsv").open("w") as file:
        file.write("conversation\tspeaker\ttext\n")
        for i in range(round(millions * 500)):
            lines = words[rng.zipf(1.2, (200, 10)) % len(words)]
            file.writelines(f"{i}\t{i + k % 2}\t{' '.join(own)}\n" for k, own in enumerate(lines))
    config = settings.resolve("affect_lm")

    def work() -> object:
        path = Path(folder.name, "text.tsv")
        parts = preparation.split(preparation.read([path], "words", None), config.split)
        return list(map(preparation.untrained(config, parts, None).stream, parts.texts))

    return work


def _preparation(millions: float) -> Case:
    side = Side(functools.partial(_prepare, millions), only_on="cpu")
    return Case(f"Preparing text: {millions:g} million words", {"jaffect": side}, profiled=False)


# As jaffect chooses. PyTorch's LSTM does not run in bfloat16 on a CPU that lacks it.
_NARROW = ON_GPU or processor.multiplies_bfloat16()
_GRID = (0.0, 1.0, 1.5, 1.75, 2.0, 2.25, 2.5, 3.0)
_NARROW_STEP = _training(
    "Affect-LM step: with its baseline, 32 x 20 words, bfloat16", _GRID[:2], 32, "bfloat16"
)
CASES = [
    _training("Affect-LM step: 20 x 20 words, float32", (1.0,), 20, "float32"),
    _training(
        "Affect-LM step: the thesis's grid of 8, 20 x 20 words, float32", _GRID, 20, "float32"
    )
    if ON_GPU
    else _training(
        "Affect-LM step: with its baseline, 32 x 20 words, float32", _GRID[:2], 32, "float32"
    ),
    *([_NARROW_STEP] if _NARROW else []),
    Case(
        "Speech-LM step: 20 x 20 words, float32",
        {"jaffect": Side(functools.partial(_train, (1.0,), 20, "float32", "speech"))}
        | training.torch_sides(functools.partial(_train_speech_twin, 20)),
        training.round_steps(1),
        6 * (_WEIGHTS + _CELLS * (WORDS + 4 * (_FEATURES + _CELLS))) * 20 * WINDOW,
    ),
    Case(
        f"Affect-LM scoring: {_SCORED:,} words",
        {
            "jaffect": Side(functools.partial(_score, False)),
            "PyTorch, table": Side(functools.partial(_score, True), KEEP_MEMORY),
        },
        flops=2 * _WEIGHTS * _SCORED,
    ),
    dataclasses.replace(_generation("bfloat16" if _NARROW else "float32"), quick=True),
    harness.command_case("generate 10 sentences", _command),
    _preparation(2.1),
    _preparation(21),
]
