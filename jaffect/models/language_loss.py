"""A language model's training loss, in the form that the engine takes."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaffect.engine.devices import Tree
from jaffect.engine.steps import Batch, Loss
from jaffect.models.language import END, LanguageModel
from jaffect.models.noise import Noise


def build(model: LanguageModel, forgetting: float = 0.0, speech_dropout: float = 0.0) -> Loss:
    """The summed cross-entropy of a window, with the LSTMs' state as the carry.

    A member's constants are its `strength`, `dropout`, `categories`, and the weight for each token
    of the term's `penalty`. If the batch has `shuffled` speech, a member whose
    `control` is true reads that.

    Args:
      model: what to train.
      forgetting: the share of utterances that are read without context, as a prompt will be.
      speech_dropout: the rate in the speech term.
    """

    def summed(params: Tree, state: Tree, batch: Batch, own: Tree, key: Array) -> Any:
        noise, length = Noise(key, batch["row"]), batch["word"].shape[1]

        def drop(purpose: str, x: Array) -> Array:
            rate = speech_dropout if purpose.startswith("speech") else own["dropout"]
            return noise.drop(purpose, x, rate) / (1 - rate)

        forgotten = (batch["word"] == END) & (noise.uniform("forget", length) < forgetting)
        window = batch | {"fresh": batch["fresh"] | forgotten}
        if "shuffled" in batch:
            window["speech"] = jnp.where(own["control"], batch["shuffled"], batch["speech"])
        arguments = window, state, own["strength"], own["categories"], drop
        losses, state = model.apply({"params": params}, *arguments)
        losses += own["penalty"] * model.apply({"params": params}, method="penalty")
        return losses.sum(axis=1) @ batch["weight"], length * batch["weight"].sum(), state

    return summed
