"""Optimisers whose learning rate and momentum are each member's own constants."""

from typing import Any

import jax

from jaffect.engine.devices import Tree
from jaffect.engine.steps import Optimizer

NAMES = ("adam", "sgd")
_WARM_UP_SHARE = 0.05


def build(settings: Any, steps: int) -> Optimizer:
    """`adam` is AdamW with clipping, warm-up and cosine decay; `sgd` is plain, at a fixed rate.

    `settings` has `optimizer` and `weight_decay`. The constants have `learning_rate` and
    `momentum`, which is Adam's first decay rate.
    """
    import optax  # Commands that do not train are spared it.

    warm_up = max(1, round(_WARM_UP_SHARE * steps))
    shape = optax.warmup_cosine_decay_schedule(0.1, 1.0, warm_up, max(steps, warm_up + 1))

    def matrices(params: Tree) -> Tree:
        return jax.tree.map_with_path(lambda path, _: "bias" not in str(path[-1]), params)

    def optimizer(constants: Tree) -> optax.GradientTransformation:
        rate, momentum = constants["learning_rate"], constants["momentum"]
        decay = optax.add_decayed_weights(settings.weight_decay, matrices)
        if settings.optimizer == "sgd":
            return optax.chain(decay, optax.sgd(rate, momentum))
        return optax.chain(
            optax.clip_by_global_norm(1.0),
            optax.scale_by_adam(b1=momentum),
            decay,
            optax.scale_by_learning_rate(lambda step: rate * shape(step)),
        )

    return optimizer
