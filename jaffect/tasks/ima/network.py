"""A trained autoencoder with its importance networks, applied to rows."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import special

from jaffect.data.paired import Paired
from jaffect.engine.devices import Tree
from jaffect.models import ima, importance
from jaffect.tasks.ima import fitting

_MOST_LOGIT = 30  # Even a modality that is wholly distrusted keeps a weight above zero.


class Embedded(NamedTuple):
    """`[rows, modalities, dimensions]` and `[rows, modalities]`; zero for a missing modality."""

    codes: np.ndarray
    importance: np.ndarray

    @property
    def joint(self) -> np.ndarray:
        return np.asarray(ima.fuse(self.codes, self.importance))

    def pooled(self, contexts: np.ndarray | None) -> "Embedded":
        """One row for each context, if any are given: equation 5.8 across its rows."""
        if contexts is None:
            return self
        _, starts, sizes = np.unique(contexts, return_index=True, return_counts=True)
        mass = np.add.reduceat(self.importance, starts)
        sums = np.add.reduceat(self.codes * self.importance[..., None], starts)
        shares = mass / sizes[:, None].astype(np.float32)
        return Embedded(sums / np.where(mass > 0, mass, 1)[..., None], shares)


@functools.lru_cache(maxsize=16)
def compiled(module: Any, what: str) -> Callable[..., Tree]:
    """A module's method, or one output of the importance networks, over any number of rows."""

    def function(params: Tree, batch: Any) -> Tree:
        given = ({"params": params}, ima.inputs_of(batch))
        if what not in ("logits", "tops"):
            return module.apply(*given, *[batch["present"]] * (what == "embed"), method=what)
        logits, tops = module.apply(*given, batch["cues"])
        return tops if what == "tops" else logits

    return fitting.over_rows(function)


@dataclasses.dataclass(frozen=True)
class Network:
    """Its methods take rows that `scaling.apply` has scaled with `weights["scaler"]`."""

    modalities: tuple[ima.Modality, ...]
    dimensions: int
    hidden: tuple[int, ...]
    weights: dict[str, Tree]

    def describe(self, data: Paired) -> tuple[np.ndarray, np.ndarray]:
        """The codes and cues of `AlignedAutoencoder.describe`."""
        module = ima.AlignedAutoencoder(self.modalities, self.dimensions)
        codes, cues = compiled(module, "describe")(self.weights["autoencoder"], data)
        codes[~data.present] = 0
        return codes, cues

    def standard(self, cues: np.ndarray) -> np.ndarray:
        return (cues - self.weights["cue_mean"]) * self.weights["cue_scale"]

    def _importance_networks(self, what: str, data: Paired, cues: np.ndarray) -> Tree:
        call = compiled(importance.ImportanceNetworks(self.modalities, self.hidden), what)
        return call(self.weights["importance"], data, cues=self.standard(cues))

    def importance(self, data: Paired, cues: np.ndarray) -> np.ndarray:
        logits = self._importance_networks("logits", data, cues)
        return special.expit(np.maximum(logits, -_MOST_LOGIT)) * data.present

    def top_layers(self, data: Paired) -> list[np.ndarray]:
        """What each importance network makes of its input, as in the thesis's Figure 5.4."""
        return self._importance_networks("tops", data, self.describe(data)[1])

    def embed(self, data: Paired) -> Embedded:
        codes, cues = self.describe(data)
        return Embedded(codes, self.importance(data, cues))

    def as_json(self) -> dict[str, Any]:
        return {
            "modalities": [each._asdict() for each in self.modalities],
            "dimensions": self.dimensions,
            "importance_hidden": self.hidden,
        }

    @classmethod
    def from_json(cls, description: dict[str, Any], weights: Tree) -> "Network":
        modalities = tuple(
            ima.Modality(**each | {"hidden": tuple(each["hidden"])})
            for each in description["modalities"]
        )
        hidden = tuple(description["importance_hidden"])
        return cls(modalities, description["dimensions"], hidden, jax.device_get(weights))
