"""Classifying every frame of an utterance, and pooling the frames (thesis 4.2.4 and 4.2.5)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaffect.models.initializers import LECUN, if_new
from jaffect.models.lstm import BLSTM


class FrameClassifier(nn.Module):
    """A softmax layer over BLSTM layers. With none, over an encoder, it is the pre-trained MLP."""

    classes: int
    layers: int = 2
    size: int = 30

    @nn.compact
    def __call__(self, codes: Array, mask: Array) -> Array:
        """Maps `[clips, frames, inputs]` and its mask to logits, `[clips, frames, classes]`."""
        if self.layers:
            codes = BLSTM(self.size, self.layers, name="blstm")(codes, mask)
        return nn.Dense(self.classes, kernel_init=if_new(self, LECUN), name="output")(codes)


def replicated_loss(logits: Array, targets: Array, mask: Array) -> Array:
    """Cross-entropy with the utterance's label as every frame's target, summed over its frames.

    Args:
      logits: [clips, frames, classes].
      targets: [clips, classes], probabilities.
      mask: [clips, frames].

    Returns:
      [clips].
    """
    losses = -jnp.sum(targets[:, None] * jax.nn.log_softmax(logits), axis=-1)
    return jnp.sum(losses, axis=1, where=mask)


def ballots(logits: Array) -> Array:
    """`[..., 2, classes]`: each frame's one-hot vote, and its probabilities."""
    votes = jax.nn.one_hot(logits.argmax(axis=-1), logits.shape[-1])
    return jnp.stack([votes, jax.nn.softmax(logits)], axis=-2)
