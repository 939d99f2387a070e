"""A trained action unit model, applied to new photographs and videos."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaffect import storage
from jaffect.data import face_listings, face_sets, outputs, pictures, sources, splits
from jaffect.data.face_sets import Coded, Cropping, Faces
from jaffect.engine.devices import Tree
from jaffect.errors import InputError
from jaffect.models.action_units import Network
from jaffect.tasks import saved
from jaffect.tasks import workdir as workdirs
from jaffect.tasks.au import folds, scoring, subjects
from jaffect.tasks.au.subjects import CENTRED, SINGLE, Recogniser, Subjects


def _one_person(file: str) -> str:
    """A video is one person, and so are a folder's photographs."""
    return file if pictures.is_video(Path(file)) else os.path.dirname(file) or "."


class ActionUnitModel:
    """What `jaffect.load` gives for `au_cnn`.

    Attributes:
      labels: the units, such as `AU12`, in the order of the scores.
      description: the contents of `model.json`.
      weights: nested dicts of NumPy arrays.
    """

    def __init__(self, description: dict[str, Any], weights: Tree) -> None:
        self.description, self.weights, self.labels = description, weights, description["labels"]
        self._pair = {
            kind: Recogniser(
                kind, Network(**own | {"filters": tuple(own["filters"])}), weights[kind]
            )
            for kind, own in description["networks"].items()
        }
        known = description["preprocessing"]
        self._cropping = Cropping(known["side"], known["ready_up_to"])
        self._least, self._contrast = known["least_pictures"], self._pair[SINGLE].network.contrast

    def __repr__(self) -> str:
        return f"{type(self).__name__}(labels={self.labels})"

    def _faces(self, inputs: Any, crops: bool) -> Faces:
        cropping = (
            self._cropping._replace(ready_up_to=pictures.LONGEST_SIDE) if crops else self._cropping
        )
        return face_sets.crop(list(face_listings.unlabelled(inputs)), cropping)

    def _subjects(self, faces: Faces, wanted: bool = True) -> Subjects:
        persons = (
            subjects.people(faces) if wanted and CENTRED in self._pair else np.full(len(faces), -1)
        )
        return Subjects.of(faces, persons, self._least, self._contrast)

    def predict(
        self,
        inputs: Any,
        *,
        subject_mean: bool | None = None,
        crops: bool = False,
        output: storage.PathLike | None = None,
    ) -> pd.DataFrame:
        """Finds faces, and scores their action units.

        Args:
          inputs: an image, a video, a folder, a manifest, an `.npz`, a Pillow image or an array of
            grey, RGB or RGBA pixels; or a list of them.
          subject_mean: by default, a mean face is subtracted only for the subjects that a manifest
            names. True also takes each video, and each folder's photographs, as one person. False
            scores every face alone.
          crops: the pictures are crops of faces already, whatever their size.
          output: a `.csv` or `.tsv` to write the table to as well.

        Returns:
          A row for each face in each frame, in order: `file`, `frame`, `face`, its box, `status`,
          `predicted` and `score_<unit>`. A picture that gives no face has a row with no score.
        """
        keep = outputs.table(output, inputs)
        if subject_mean and CENTRED not in self._pair:
            raise InputError("this model was trained without subject means")
        faces = self._faces(inputs, crops)
        if subject_mean:
            unnamed = faces.table["subject"] == ""
            faces.table.loc[unnamed, "subject"] = faces.table["file"][unnamed].map(_one_person)
        people, table = self._subjects(faces, subject_mean is not False), scoring.places(faces)
        centred, scores = people.rows(CENTRED), np.empty((len(faces), len(self.labels)))
        for kind, recogniser in self._pair.items():
            rows = np.flatnonzero(centred == (kind == CENTRED))
            scores[rows] = recogniser.scores(people, rows)
        table = table if any(faces.text("subject")) else table.drop(columns="subject")
        return keep(table.join(scoring.score_columns(scores, centred, self.labels)))

    def embed(
        self, inputs: Any, *, crops: bool = False, output: storage.PathLike | None = None
    ) -> dict[str, np.ndarray]:
        """The single-photo network's shared representation. Arguments are as for `predict`.

        Returns:
          For each row that `predict` would give: `file`, `frame` (-1 for a photograph), `box`,
          `status` and `embedding`, which is NaN where there is no face. `output` names an `.npz`.
        """
        keep = outputs.arrays(output, inputs)
        faces, single = self._faces(inputs, crops), self._pair[SINGLE]
        embeddings = np.full((len(faces), single.network.hidden), np.nan, np.float32)
        if len(rows := np.flatnonzero(faces.found)):
            embeddings[rows] = single.outputs(self._subjects(faces, False), rows)[1]
        arrays = {name: faces.text(name).astype(str) for name in ("file", "status")} | {
            "frame": faces.table["frame"].to_numpy(),
            "box": faces.table[["x", "y", "width", "height"]].to_numpy(),
            "embedding": embeddings,
        }
        return keep(arrays)

    def _test_rows(self, data: Coded, notes: list[str]) -> tuple[list[str], np.ndarray, np.ndarray]:
        """The units that the model and the data share, the rows to score, and their labels."""
        theirs, faces = scoring.names(data.units), data.faces
        units = [unit for unit in self.labels if unit in theirs]
        labels = data.labels[:, [theirs.index(unit) for unit in units]]
        chosen, test = (labels >= 0).any(axis=1), faces.text("split") == "test"
        chosen &= test | ~test.any()
        if not chosen.any():
            raise InputError(f"the data codes none of the model's units: {', '.join(self.labels)}")
        if others := [unit for unit in (*self.labels, *theirs) if unit not in units]:
            notes.append(f"Only the shared units are scored, and not {', '.join(others)}.")
        if left_out := np.sum(~chosen):
            notes.append(f"{left_out} rows code none of them or are outside the test split.")
        trained_on = np.ascontiguousarray(self.weights["training_crops"], "<u4").view("<u8")
        if (seen := chosen & np.isin(faces.digests(), trained_on)).any():
            raise InputError(
                f"the model was trained on {seen.sum()} of these {chosen.sum()} faces (the first "
                f"is {faces.text('file')[seen.argmax()]}), so they are no test of it. Its held-out "
                "score is in its own work directory's report"
            )
        known = self.description["training"]["groups"]
        notes += splits.overlap("subject", faces.text("subject")[chosen], known, "subject")
        return units, np.flatnonzero(chosen), labels[chosen]

    def evaluate(self, data: sources.Sources, workdir: storage.PathLike) -> workdirs.Result:
        """Scores the model on coded faces that it was not trained on, for the units they share."""
        from jaffect.tasks.au import reporting  # Plotting is slow to import.

        paths, folder = sources.paths(data), Path(workdir).expanduser()
        coded = face_sets.coded(paths, self._cropping, self.description["present_from"])
        faces, notes = coded.faces, list(coded.notes)
        units, rows, labels = self._test_rows(coded, notes)

        def work() -> dict[str, Any]:
            people, shared = self._subjects(faces), [self.labels.index(unit) for unit in units]
            answers = {
                k: a[:, shared] for k, a in subjects.answers(self._pair, people, rows).items()
            }
            groups, centred = folds.groups(faces.table)[rows], people.rows(CENTRED)[rows]
            tested = scoring.Tested(
                faces, units, rows, np.ones_like(rows), groups, labels, answers, centred
            )
            tested.write(folder / "predictions.csv")
            unit = "subject" if any(faces.text("subject")) else "row"
            found = scoring.measure(tested, unit, "a saved model on other data", notes)
            examples = self.description["example_crops"]
            reporting.write(folder, paths, found, tested, self._pair, people, examples, [])
            return found

        identity = {"model": saved.digest(self.weights), "data": scoring.fingerprint(coded)}
        return workdirs.run_once(folder, identity, paths, work)
