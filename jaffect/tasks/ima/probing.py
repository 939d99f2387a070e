"""The downstream classifier of thesis section 5.4.5, on several embeddings at once."""

import itertools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect import engine
from jaffect.data.paired import Paired
from jaffect.engine.devices import Tree
from jaffect.engine.steps import Batch
from jaffect.models import ima
from jaffect.models.ima_objectives import Objective
from jaffect.models.importance import Total, weighted_mean
from jaffect.models.noise import Noise
from jaffect.tasks.ima import fitting


def classify(
    config: Any,
    views: Sequence[np.ndarray],
    labels: np.ndarray,
    train: np.ndarray,
    validation: np.ndarray,
    dimensions: int,
) -> np.ndarray:
    """`[views, rows]` predicted classes, by a ReLU network with two hidden layers for each view.

    Args:
      config: its `classifier` has the schedule. Each view takes the rate that validates best.
      views: each `[rows, its dimensions]`.
      labels: [rows], class indices. Only those of `train` and `validation` are read.
      train: [rows].
      validation: [rows].
      dimensions: of the embedding, for a classifier that is to be as wide.
    """
    settings, known = config.classifier, np.where(train | validation, labels, 0).astype(np.int32)
    stacked = np.zeros((len(labels), len(views), max(v.shape[1] for v in views)), np.float32)
    for k, view in enumerate(views):
        # One scale for all of a view's dimensions, or its empty ones would become noise.
        scale = np.sqrt(view[train].var(axis=0).mean()) + 1e-12
        stacked[:, k, : view.shape[1]] = (view - view[train].mean(axis=0)) / scale
    width = settings.width or dimensions
    model = ima.Perceptron((width, width, int(known.max()) + 1))

    def loss(params: Tree, batch: Batch, constants: Tree, _: Noise, total: Total) -> Array:
        own = jnp.take(batch["input_0"], constants["view"].astype(int), axis=1)
        logits = model.apply({"params": params}, own)
        losses = ima.reconstruction_loss("categorical", logits, batch["input_1"])
        return weighted_mean(losses, batch["weight"], total)

    objective = Objective(lambda key, b: model.init(key, b["input_0"][:, 0])["params"], loss)
    data = Paired({"views": stacked, "label": known}, np.arange(len(known))[:, None].repeat(2, 1))
    members = [
        {"view": k, "learning_rate": factor * settings.learning_rate}
        for k, factor in itertools.product(range(len(views)), settings.rate_factors)
    ]
    rows = fitting.Rows(data, train[None], validation[None])
    fitted = fitting.fit("classifiers", objective, rows, settings, members, config.seed, None)
    best = fitted.score.reshape(len(views), -1).argmin(axis=1)
    chosen = [
        engine.select(fitted.params, k * len(settings.rate_factors) + i) for k, i in enumerate(best)
    ]

    def predict(all_params: Tree, batch: Batch) -> list[Array]:
        own = zip(all_params, jnp.unstack(batch["input_0"], axis=1), strict=True)
        return [model.apply({"params": params}, x).argmax(axis=-1) for params, x in own]

    return np.stack(fitting.over_rows(predict)(chosen, data))
