"""A trained IMA, applied to new rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaffect import storage
from jaffect.data import modalities, outputs, paired_sources, sources
from jaffect.data.paired import Paired
from jaffect.engine.devices import Tree
from jaffect.errors import InputError
from jaffect.tasks import saved
from jaffect.tasks import workdir as workdirs
from jaffect.tasks.ima import experiment, scaling, scoring, seen, study
from jaffect.tasks.ima.holding_out import Split
from jaffect.tasks.ima.network import Embedded, Network

_MOST_SEEN = 0.05


class MultimodalModel:
    """What `jaffect.load` gives for `ima` and `ima_digits`.

    Attributes:
      modalities: their names.
      description: the contents of `model.json`.
      weights: nested dicts of NumPy arrays.
    """

    def __init__(self, description: dict[str, Any], weights: Tree) -> None:
        self.description, self.weights = description, weights
        self._network = Network.from_json(description["network"], weights)
        self._schema = description["preprocessing"]
        self.modalities = [each.name for each in self._network.modalities]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(modalities={self.modalities})"

    def _scaled(self, data: Paired) -> Paired:
        return scaling.apply(self.weights["scaler"], data)

    def _embedded(
        self, inputs: Any, sample_rate: float | None
    ) -> tuple[np.ndarray, dict[int, str], Embedded]:
        """The rows' names, their problems by index, and their embeddings."""
        collection = paired_sources.for_model(inputs, self._schema, sample_rate)
        data, problems = modalities.encode(self._schema, collection)
        return collection.facts["file"], problems, self._network.embed(self._scaled(data))

    def embed(
        self,
        inputs: Any,
        *,
        sample_rate: float | None = None,
        output: storage.PathLike | None = None,
    ) -> dict[str, np.ndarray]:
        """Embeds rows, from whichever modalities they have.

        Args:
          inputs: an `.npz`, a dict of arrays, a table or recordings; or a list of them.
          sample_rate: of recordings that are given as arrays, in Hz.
          output: an `.npz` to write the result to as well.

        Returns:
          `file`, `status`, `joint`, and for each modality `embedding_<name>` and
          `importance_<name>`. A missing modality has a NaN embedding and an importance of 0. All
          the numbers of a bad row are NaN.
        """
        keep = outputs.arrays(output, inputs)
        files, problems, embedded = self._embedded(inputs, sample_rate)
        status, joint, bad = np.full(len(files), "ok", object), embedded.joint, list(problems)
        status[bad] = list(problems.values())
        embedded.codes[embedded.importance == 0] = np.nan
        joint[bad], embedded.importance[bad] = np.nan, np.nan
        arrays = {"file": files.astype(str), "status": status.astype(str), "joint": joint}
        for j, name in enumerate(self.modalities):
            arrays[f"embedding_{name}"] = embedded.codes[:, j]
            arrays[f"importance_{name}"] = embedded.importance[:, j]
        return keep(arrays)

    def predict(
        self,
        inputs: Any,
        *,
        sample_rate: float | None = None,
        window: float | None = None,
        output: storage.PathLike | None = None,
    ) -> pd.DataFrame:
        """`file`, `status`, `importance_<name>`, and as `predicted` the modality to trust most."""
        if window is not None:
            raise InputError("IMA weighs whole rows, so it takes no window")
        keep = outputs.table(output, inputs)
        arrays = self.embed(inputs, sample_rate=sample_rate)
        weights = {key: x for key, x in arrays.items() if key.startswith("importance_")}
        best = np.array(self.modalities)[np.argmax(list(weights.values()), axis=0)]
        first = {"file": arrays["file"], "status": arrays["status"]}
        table = pd.DataFrame(
            first | {"predicted": np.where(arrays["status"] == "ok", best, "")} | weights
        )
        return keep(table)

    def _labelled(
        self, paths: Sequence[Path], notes: list[str]
    ) -> tuple[Paired, scoring.Truth, Split, np.ndarray]:
        """The rows, their truth, the part that each is marked as, and their names."""
        collection = paired_sources.for_model(list(paths), self._schema)
        data, problems = modalities.encode(self._schema, collection)
        collection.refuse(problems)
        facts = collection.facts
        groups = facts["group"] if (facts["group"] != "").any() else facts["file"]
        split = Split.for_evaluation(experiment.parts_of(collection), groups)
        return data, experiment.truth_of(collection, self.modalities, notes), split, facts["file"]

    def evaluate(self, data: sources.Sources, workdir: storage.PathLike) -> workdirs.Result:
        """Retrieval, and the finding of known noise, on new rows: those marked `test`, or all."""
        paths, folder, notes = sources.paths(data), Path(workdir).expanduser(), list[str]()
        rows, truth, split, files = self._labelled(paths, notes)
        test = split["test"]
        rows, truth, groups = rows.subset(test), truth.subset(test), split.groups[test]
        if known := seen.share(self.description["training_rows"], rows):
            overlap = f"The model was trained on about {known:.0%} of these rows"
            if known > _MOST_SEEN:
                raise InputError(f"{overlap}, so they are no test of it; leave those out")
            notes.append(f"{overlap}.")
        values, rows = modalities.fingerprint(*rows.items.values(), rows.index), self._scaled(rows)
        labelled = truth.labels != ""
        comparable = len(set(truth.labels[labelled])) > 1
        if not comparable and not np.nansum(truth.noise):
            raise InputError("there is nothing to score: give `label`, or `noise_<modality>`")
        if shared := sorted(set(groups) & set(self.description["training_groups"])):
            notes.append(
                f"NOT independent of training, which had the groups {', '.join(shared[:8])}."
            )

        def work() -> dict[str, Any]:
            from jaffect.tasks.ima import reporting  # Plotting is slow to import.

            embedded = self._network.embed(rows)
            scores: dict[str, Any] = {"rows": len(rows), "embeddings": {}}
            scores["importance"] = scoring.importances(self.modalities, embedded.importance, truth)
            if comparable:
                contexts, own = rows.subset(labelled).contexts, np.flatnonzero(labelled)
                views = study.views(
                    self.modalities, Embedded(*(x[own] for x in embedded)), contexts
                )
                own = own[rows.subset(own).firsts]
                found = scoring.retrieve(views, truth.subset(own), groups[own], (10, 50, 100))
                scores["embeddings"][str(self._network.dimensions)] = found
            blank = np.full(len(rows), "", object)
            findings = study.Findings(scores, self._network, rows, truth, embedded, blank)
            study.write_predictions(folder, findings, files[test], groups)
            summary = [f"Scored on {len(rows):,} rows.", *scoring.summary(scores), *notes]
            title = f"IMA evaluated on {', '.join(path.name for path in paths)}"
            reporting.page.write(
                folder / "report.html", title, summary, reporting.results(findings)
            )
            return {"summary": summary} | scores

        identity = {
            "model": saved.digest(self.weights),
            "data": values,
            "labels": modalities.fingerprint(truth.labels, truth.noise, groups),
        }
        return workdirs.run_once(folder, identity, paths, work)
