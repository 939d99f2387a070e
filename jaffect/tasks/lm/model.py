"""A saved language model. Its methods import what they need, so that `generate` starts quickly."""

import functools
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaffect.data.lexicons.matching import Lexicon
from jaffect.engine.devices import Tree
from jaffect.models import products
from jaffect.models.language import LanguageModel
from jaffect.storage import PathLike
from jaffect.tasks import saved
from jaffect.tasks.lm.network import TERMS, Network

if TYPE_CHECKING:
    import pandas as pd

    from jaffect.data.text.corpus import Text
    from jaffect.data.text.streams import Stream
    from jaffect.tasks.workdir import Result


class TextModel:
    """What `jaffect.load` gives for `lstm_lm`, `affect_lm` and `speech_lm`.

    It holds the model and the systems that it was compared with, the baseline among them.

    Attributes:
      vocabulary: its words, commonest first, after `<eos>` and `<unk>`.
      systems: some of `baseline`, `affect_lm` and `speech_lm`. The last is the model itself.
    """

    def __init__(self, description: dict[str, Any], weights: Tree) -> None:
        self.description, self.weights = description, weights
        self.vocabulary: list[str] = description["vocabulary"].split(" ")
        self.systems = [name for name in TERMS if name in description["strengths"]]

    @property
    def system(self) -> str:
        return self.systems[-1]

    @functools.cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon.from_json(self.description["lexicon"])

    @property
    def digest(self) -> str:
        """Tells this model from any other."""
        lexicon = np.frombuffer(json.dumps(self.description["lexicon"]).encode(), np.uint8)
        return saved.digest((lexicon, self.weights))

    def module(self, term: str) -> LanguageModel:
        shape = self.description["shape"]
        own = {f"speech_{key}": value for key, value in shape.get("speech", {}).items()}
        own |= shape["model"] | shape.get("affect", {})
        precision = products.worthwhile(self.description["precision"])
        return LanguageModel(len(self.vocabulary), term=term, precision=precision, **own)

    def network(self, system: str = "") -> Network:
        """The model itself, or another of `systems`."""
        system = system or self.system
        params, categories = self.weights["systems"][system], self.weights["categories"]
        weights = {"params": params, "categories": categories}
        return Network(self.module(TERMS[system]), weights, self.description["strengths"][system])

    def read(self, paths: list[Path]) -> "Text":
        from jaffect.tasks.lm import preparation

        return preparation.read(paths, self.description["tokens"], self.description["features"])

    def stream(self, text: "Text", apart: bool = False) -> "Stream":
        from jaffect.data.text import streams

        return streams.build(text, self.vocabulary, self.lexicon, self.weights.get("scaler"), apart)

    def word_embeddings(self) -> np.ndarray:
        """`[vocabulary, size]`: the affect or speech term's V; for `lstm_lm`, the output's U."""
        network = self.network()
        if network.model.term:
            return network.term_embeddings()
        return network.table[:, : network.model.size]

    def generate(
        self,
        prompt: str = "",
        *,
        affect: str = "neutral",
        strength: float | None = None,
        count: int = 10,
        temperature: float = 1.0,
        seed: int = 0,
        max_words: int = 40,
        speech: PathLike | None = None,
        learnt_only: bool = False,
    ) -> list[str]:
        """Samples sentences. The same arguments give the same sentences.

        Args:
          prompt: the words that every sentence begins with.
          affect: `positive`, `negative`, `anger`, `sad`, `anxiety` or `neutral`, for `affect_lm`.
          strength: the weight of the affect or speech term, β; by default, that of training.
          count: how many. A larger count only adds to the sentences of a smaller one.
          temperature: lower is safer and duller; 0 always takes the likeliest word.
          seed: of the random choices.
          max_words: the most words added to the prompt.
          speech: for `speech_lm`, a spoken prompt: a recording with its word times beside it, or
            a table of words.
          learnt_only: uses the affect term just as it was learnt, as the thesis does. Otherwise a
            category that the training text says too little about is topped up.
        """
        from jaffect.tasks.lm import generation

        wish = generation.Wish(
            prompt, affect, strength, count, temperature, seed, max_words, speech, learnt_only
        )
        return generation.sentences(self, wish)

    def predict(
        self,
        inputs: Any = None,
        *,
        text: Any = None,
        window: None = None,
        output: PathLike | None = None,
    ) -> "pd.DataFrame":
        """Scores each utterance on its own, without those before it.

        Args:
          inputs: data in any form that `train` takes.
          text: in place of `inputs`, a sentence or a list of them.
          window: must be None: only recordings have timelines.
          output: a `.csv` or `.tsv` to write the table to as well.

        Returns:
          A row for each utterance, in order: `file`, `row`, `status`, `text`; `predicted`, the
          likeliest word to follow; `words`, `unknown_words`; and the `log_probability` and
          `perplexity` of its words and its end. An input that cannot be read has one row.
        """
        from jaffect.tasks.lm import inference

        return inference.predict(self, inputs, text, window, output)

    def embed(
        self, inputs: Any = None, *, text: Any = None, output: PathLike | None = None
    ) -> dict[str, np.ndarray]:
        """The word LSTM's output after each utterance's last word. Arguments are as for `predict`.

        Returns:
          `file`, `row`, `status` and `embedding`, which is NaN for an utterance without words; and
          `vocabulary` with `word_embedding`. `output` names an `.npz` that gets the same arrays.
        """
        from jaffect.tasks.lm import inference

        return inference.embed(self, inputs, text, output)

    def evaluate(self, data: Any, workdir: PathLike) -> "Result":
        """Compares the model with its baseline on other text, and writes a report."""
        from jaffect.data import sources
        from jaffect.tasks.lm import evaluation

        return evaluation.evaluate(self, sources.paths(data), Path(workdir).expanduser())
