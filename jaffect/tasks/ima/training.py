"""The stages: the autoencoder, the critics' evidence, and the importance networks."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaffect import engine
from jaffect.data.paired import Paired
from jaffect.engine.devices import Tree
from jaffect.errors import InputError
from jaffect.models import agreement, ima, importance, multimodal_vae
from jaffect.models import ima_objectives as objectives
from jaffect.tasks.ima import fitting, scaling
from jaffect.tasks.ima.network import Network, compiled

LEAST_PAIRED_ROWS = 20
_WHITENING_RIDGE = 0.1
_USUAL_DIMENSIONS = 50


def per_modality(config: Any, key: str, modalities: int) -> np.ndarray:
    """A setting that is given once, or once for each modality."""
    values = config[key]
    if len(values) not in (1, modalities):
        raise InputError(f"{key} needs one value, or one for each of the {modalities} modalities")
    return np.resize(values, modalities)


def _whitened(codes: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`[rows, dimensions]` with unit covariance, but for directions that the encoder left empty."""
    centred = codes - codes[known].mean(axis=0)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(centred[known].T)))
    scales = (np.maximum(variances, 0) + _WHITENING_RIDGE * variances.max() + 1e-12) ** -0.5
    return centred @ (axes * scales @ axes.T).astype(np.float32)


class Trainer:
    """Fits models on the `train` rows of `data`, and stops them by its `validation` rows.

    It is given no labels. `units`, `[rows]`, keeps rows together in the critics' folds, and
    `contexts` replaces the data's own for pairing.
    """

    def __init__(
        self,
        config: Any,
        modalities: Sequence[ima.Modality],
        data: Paired,
        train: np.ndarray,
        validation: np.ndarray,
        workdir: Path | None,
        prefix: str = "",
        units: np.ndarray | None = None,
        contexts: np.ndarray | None = None,
    ) -> None:
        self.config, self.modalities = config, tuple(modalities)
        whole, data = data.contexts, dataclasses.replace(data, contexts=contexts)
        self._paired = data.present & ~np.isnan(data.partners(data.present[..., None] * 0)[..., 0])
        for each, count in zip(modalities, self._paired[train].sum(axis=0), strict=True):
            if count < LEAST_PAIRED_ROWS:
                raise InputError(
                    f"{each.name} is paired with another modality in {count} training rows, and "
                    f"needs at least {LEAST_PAIRED_ROWS}"
                )
        self.scaler = scaling.fit(modalities, data.subset(train))
        self._data = scaling.apply(self.scaler, data)
        self.data = dataclasses.replace(self._data, contexts=whole)
        self.curves: dict[str, np.ndarray] = {}
        self._rows = fitting.Rows(self._data, train[None], validation[None])
        self._train, self._workdir, self._prefix = train, workdir, prefix
        self._units = np.arange(len(data)) if units is None else units
        self._evidence: np.ndarray | None = None
        self.agreement: list[float] = []

    def _fit(
        self, name: str, objective: Any, rows: fitting.Rows, settings: Any, members: Sequence
    ) -> Tree:
        name, seed = self._prefix + name, self.config.seed
        fitted = fitting.fit(name, objective, rows, settings, members, seed, self._workdir)
        self.curves[name] = fitted.losses
        return fitted.params

    def autoencoder(self, kind: str, dimensions: int, trials: Sequence[Mapping] = ({},)) -> Tree:
        """The stacked parameters of `ima` or a baseline: a member for each change of settings."""
        settings = self.config.autoencoder
        weights = per_modality(settings, "reconstruction_weight", len(self.modalities))
        names = ("global_weight", "alignment_weight", "latent_deviation")
        constants = {name: settings[name] for name in names}
        constants["reconstruction_weight"] = weights * self.scaler["balance"] ** settings.balanced
        if settings.balanced:  # The same pull on a narrow code as on a wide one.
            constants["alignment_weight"] *= _USUAL_DIMENSIONS / dimensions
        if kind != "ima":
            constants |= self.config[kind].to_dict()
            constants |= self.config.in_a_plane[kind].to_dict() if dimensions <= 2 else {}
        model = multimodal_vae.BASELINES.get(kind, ima.AlignedAutoencoder)
        objective = objectives.autoencoder(model(self.modalities, dimensions))
        name = f"{'autoencoder' if kind == 'ima' else kind}_{dimensions}d"
        return self._fit(
            name, objective, self._rows, settings, [constants | dict(t) for t in trials]
        )

    def baseline(self, kind: str, dimensions: int, params: Tree, data: Paired) -> np.ndarray:
        """A baseline's embedding of scaled rows."""
        model = multimodal_vae.BASELINES[kind](self.modalities, dimensions)
        return compiled(model, "embed")(params, data)

    def evidence(self) -> np.ndarray:
        """`[rows, modalities]`: log R for each input, by a critic that was not trained on it."""
        if self._evidence is not None:
            return self._evidence
        settings, rng = self.config.critic, np.random.default_rng(self.config.seed)
        used = self._train | self._rows.validation[0]
        names, units = np.unique(self._units[used], return_inverse=True)
        count, folds = min(settings.folds, len(names)), np.full(len(used), -1)
        folds[used] = (rng.permutation(len(names)) % count)[units]
        own = folds == np.arange(count)[:, None]
        narrow = [
            each._replace(hidden=tuple(min(w, settings.width) for w in each.hidden))
            for each in self.modalities
        ]
        model = agreement.Critic(tuple(narrow), settings.dimensions)
        rows = fitting.Rows(self._data, ~own & self._train, own)
        params = self._fit("critics", objectives.critic(model), rows, settings, [{}] * count)
        ranks = np.zeros(self._paired.shape)
        for k, members in enumerate(own):
            part, places = self._data.subset(members), np.flatnonzero(members)
            codes = compiled(model, "__call__")(engine.select(params, k), part)
            codes -= np.sum(codes * part.present[..., None], 0) / part.present.sum(0)[:, None].clip(
                1
            )
            partners = part.partners(codes)
            for j, known in enumerate(self._paired[members].T):
                ranks[places[known], j] = agreement.ranks(codes[known, j], partners[known, j], rng)
        taught = [r[known & self._train] for r, known in zip(ranks.T, self._paired.T, strict=True)]
        self.agreement = [float(1 - known.mean()) for known in taught]
        found = [agreement.evidence(r, known) for r, known in zip(ranks.T, taught, strict=True)]
        self._evidence = np.stack(found, axis=1).astype(np.float32)
        return self._evidence

    def _covariance_terms(self, codes: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The arrays of equation 5.4, and each modality's factor for that term.

        They are views of `codes`, which is overwritten, if each modality lies whole in memory.
        """
        printed, count = self.config.importance.covariance == "printed", len(self.modalities)
        known, arrays, scales = (
            self._paired & self._train[:, None],
            dict[str, np.ndarray](),
            np.ones(count),
        )
        for j in () if printed else range(count):
            codes[:, j] = _whitened(codes[:, j], known[:, j])
        partners = np.nan_to_num(self._data.partners(codes), copy=False)
        if printed:  # The joint z, of which the modality itself is a part.
            share = 1 / self.data.present.sum(axis=1).clip(2)[:, None, None].astype(np.float32)
            partners += share * (codes - partners)
        for j in range(count):
            code, partner = (np.ascontiguousarray(x[:, j]) for x in (codes, partners))
            arrays |= {f"code_{j}": code, f"partner_{j}": partner}
            if not printed:  # As a share of the covariance among all rows.
                moments = code[known[:, j]].T @ partner[known[:, j]] / known[:, j].sum()
                scales[j] = 1 / max(np.sum(moments**2), 1.0)
        return arrays, scales

    def importances(
        self, dimensions: int, autoencoder: Tree, trials: Sequence[Mapping] = ({},)
    ) -> list[Network]:
        """A whole model for each change of settings, such as a `prior`, on one autoencoder."""
        settings, count = self.config.importance, len(self.modalities)
        weights = {"scaler": self.scaler, "autoencoder": autoencoder}
        network = Network(self.modalities, dimensions, tuple(settings.hidden), weights)
        codes, cues = network.describe(self.data)
        known = [cues[self._paired[:, j] & self._train, j] for j in range(count)]
        weights["cue_mean"] = np.stack([own.mean(axis=0) for own in known])
        weights["cue_scale"] = np.stack([settings.cues / (own.std(axis=0) + 1e-3) for own in known])
        extras = {"cues": network.standard(cues), "paired": self._paired.astype(np.float32)}
        constants = {
            name: per_modality(settings, name, count) for name in ("prior", "local_weight")
        }
        members = [
            constants
            | {name: settings[name] for name in ("evidence_weight", "covariance_weight")}
            | {k: np.resize(v, count) if k in constants else v for k, v in trial.items()}
            for trial in trials
        ]
        if settings.evidence_weight:
            extras["evidence"] = self.evidence()
        if settings.covariance_weight:
            # Each modality whole in memory. Rebinding it here frees the first copy.
            codes = np.ascontiguousarray(codes.swapaxes(0, 1)).swapaxes(0, 1)
            arrays, scales = self._covariance_terms(codes)
            extras |= arrays
            members = [m | {"covariance_weight": m["covariance_weight"] * scales} for m in members]
        del codes
        # Covariance is linear in the partner, so a context's mean stands for all of its pairs.
        rows = self._rows._replace(
            data=dataclasses.replace(self.data, contexts=None), extras=extras
        )
        model = importance.ImportanceNetworks(self.modalities, network.hidden)
        name = f"importance_{dimensions}d"
        params = self._fit(name, objectives.importances(model), rows, settings, members)
        return [
            dataclasses.replace(network, weights=weights | {"importance": engine.select(params, k)})
            for k in range(len(members))
        ]

    def network(self, dimensions: int) -> Network:
        """Runs every stage with the config's settings."""
        return self.importances(dimensions, engine.select(self.autoencoder("ima", dimensions), 0))[
            0
        ]
