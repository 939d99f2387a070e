"""A trained model of arousal, valence and dominance, applied to new utterances."""

import dataclasses
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaffect import storage
from jaffect.data import audio, extraction, manifest, outputs, ratings, sources, tables, vectors
from jaffect.engine.devices import Tree
from jaffect.errors import InputError
from jaffect.models import multitask
from jaffect.tasks.avd import evaluation, network, scoring
from jaffect.tasks.workdir import Result

_log = logging.getLogger(__name__)


class DimensionalModel:
    """What `jaffect.load` gives for `avd_mtl`: for each attribute, the network chosen for it.

    Attributes:
      attributes: those of arousal, valence and dominance that it predicts.
      columns: the names of its features.
      description: the contents of `model.json`.
      weights: each attribute's parameters, and the `scaler`.
    """

    def __init__(self, description: dict[str, Any], weights: Tree) -> None:
        self.description, self.weights = description, weights
        self.attributes, made = description["attributes"], description["preprocessing"]
        self.columns, self._kind = made["columns"], None
        if made["features"] != ratings.COLUMNS:
            self._kind = kind = ratings.front_end(made["features"])
            if (kind.version, list(kind.columns)) != (made["features_version"], self.columns):
                raise InputError(
                    f"the model was trained on another version of {kind.name} "
                    f"({made['features_version']}, not {kind.version}); train it again"
                )

    def __repr__(self) -> str:
        return f"{type(self).__name__}(attributes={self.attributes})"

    def apply(self, features: np.ndarray, hidden: bool = False) -> np.ndarray:
        """From `[rows, columns]` to `[rows, attributes]`, or to the networks' second layers."""
        parts = []
        for k, name in enumerate(self.attributes):
            own = self.description["networks"][name]
            shape = network.build(own["model"], own["width"], len(self.attributes))
            values = multitask.apply(
                shape, self.weights[name], self.weights["scaler"], features, hidden
            )
            parts.append(values[:, 0 if shape.shared else k] if hidden else values[:, k, None])
        return np.concatenate(parts, axis=1)

    def _from_table(self, table: tables.Table) -> tuple[pd.DataFrame, np.ndarray]:
        names = vectors.matching(table, self.columns, "the model's")
        if others := sorted(set(vectors.feature_columns(table)) - set(names)):
            _log.warning("%s: the model does not use %s", table.name, ", ".join(others[:10]))
        values, problems = table.numbers_or_reasons(names)
        rows = [dataclasses.replace(r, file=r.file or r.where) for r in manifest.rows(table)]
        return scoring.identities(rows).assign(status=[p or "ok" for p in problems]), values

    def _from_sound(
        self, item: Any, sample_rate: float | None, window: float | None
    ) -> tuple[pd.DataFrame, np.ndarray]:
        if self._kind is None:
            raise InputError(
                f"the model was trained on feature columns ({', '.join(self.columns[:3])}, ...), "
                "and not on sound; give a table of them, such as `jaffect features` writes"
            )
        rows = sources.inputs(item, sample_rate)
        cut = extraction.for_models(window, self.description["preprocessing"]["levelled"])
        pieces = [piece for group in extraction.groups(rows, self._kind, cut) for piece in group]
        values = np.full((len(pieces), len(self.columns)), np.nan, np.float32)
        for own, piece in zip(values, pieces, strict=True):
            own[:] = np.nan if piece.data is None else piece.data[0]
        named = [rows[piece.row] for piece in pieces]
        if window:
            spans = [
                (None, None) if p.fatal else (round(p.start, 4), round(p.end, 4)) for p in pieces
            ]
            named = [
                dataclasses.replace(row, start=start, end=end)
                for row, (start, end) in zip(named, spans, strict=True)
            ]
        finite = np.where(np.isfinite(values).all(axis=1), "ok", "its features are not finite")
        statuses = [piece.problem or str(own) for piece, own in zip(pieces, finite, strict=True)]
        return scoring.identities(named).assign(status=statuses), values

    def _table_of(self, item: Any, sample_rate: float | None) -> tables.Table | None:
        """The table of features that an input is, if it is one and the model takes features."""
        if not isinstance(item, str | os.PathLike | pd.DataFrame):
            if sample_rate is not None or self._kind is not None:
                return None
            frame = vectors.of_array(np.atleast_2d(item), "an array of features")
            return tables.from_frame(frame, {}, (), "array")
        (path,) = sources.paths(item)
        if self._kind is None:
            heard = path.suffix.lower() in audio.SUFFIXES
            return (
                None
                if heard or (path.is_dir() and not sources.corpus_name(path))
                else vectors.read(path)
            )
        if path.suffix.lower() in vectors.SUFFIXES:
            raise InputError(
                f"the model computes {self._kind.name} itself; give it sound, not {path}"
            )
        return None

    def _outputs(
        self, inputs: Any, sample_rate: float | None, window: float | None, hidden: bool
    ) -> tuple[pd.DataFrame, np.ndarray]:
        items = inputs if isinstance(inputs, list | tuple) else [inputs]
        found = [self._table_of(item, sample_rate) for item in items]
        if items and all(table is not None for table in found):
            if window:
                raise InputError("a timeline needs a model that was trained on sound")
            parts = [self._from_table(table) for table in found if table is not None]
        else:
            parts = [self._from_sound(inputs, sample_rate, window)]
        table = pd.concat([part[0] for part in parts], ignore_index=True)
        results = np.concatenate([self.apply(np.nan_to_num(part[1]), hidden) for part in parts])
        results[table["status"].to_numpy() != "ok"] = np.nan
        return table, results

    def predict(
        self,
        inputs: Any,
        *,
        sample_rate: float | None = None,
        window: float | None = None,
        output: storage.PathLike | None = None,
    ) -> pd.DataFrame:
        """Rates utterances on the scale of the training data.

        Args:
          inputs: what the model was trained on. Sound is a file, a folder, a manifest or an array;
            features are a table, an ARFF or NumPy file, or `[rows, columns]`. Or a list of them.
          sample_rate: of arrays of sound, in Hz.
          window: gives a timeline, with a row for every so many seconds.
          output: a `.csv` or `.tsv` to write the table to as well.

        Returns:
          A row for each utterance or window, in order: `file`, `status` and
          `predicted_<attribute>`, which is NaN for a bad row.
        """
        keep = outputs.table(output, inputs)
        table, predicted = self._outputs(inputs, sample_rate, window, False)
        return keep(table.join(scoring.predicted_columns(predicted, self.attributes)))

    def embed(
        self,
        inputs: Any,
        *,
        sample_rate: float | None = None,
        output: storage.PathLike | None = None,
    ) -> dict[str, np.ndarray]:
        """`file`, `status` and `embedding`: each attribute's second hidden layer, side by side."""
        keep = outputs.arrays(output, inputs)
        table, hidden = self._outputs(inputs, sample_rate, None, True)
        arrays = {name: np.array(list(table[name]), str) for name in ("file", "status")}
        arrays["embedding"] = hidden
        return keep(arrays)

    def evaluate(
        self,
        data: sources.Sources,
        workdir: storage.PathLike,
        *,
        scale: tuple[float, float] | None = None,
    ) -> Result:
        """Scores the model on rated utterances that it was not trained on.

        `scale` is that of their ratings, if the data does not state it and it is not the model's.
        """
        stated = scale and ratings.parse_scale(f"{scale[0]:f},{scale[1]:f}")
        return evaluation.evaluate(self, sources.paths(data), Path(workdir).expanduser(), stated)
