"""A trained dictionary, applied to new speech."""

from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from jaffect import storage
from jaffect.data import cache, sources, splits, tables
from jaffect.engine.devices import Tree
from jaffect.errors import InputError, refuse_rows
from jaffect.glottal import dictionary, signals
from jaffect.glottal.adaptive import Source
from jaffect.tasks import saved
from jaffect.tasks import workdir as workdirs
from jaffect.tasks.glottal import scoring

_SYNTHETIC_VOICES = 30


class DictionaryModel:
    """What `jaffect.load` gives for `glottal_dictionary`.

    Attributes:
      dictionary: the atoms, and the settings that they go with.
      description: the contents of `model.json`.
    """

    def __init__(self, description: dict[str, Any], weights: Tree) -> None:
        try:
            atoms, sparsity = np.asarray(weights["atoms"], "f"), float(description["sparsity"])
            self.dictionary = dictionary.Dictionary(atoms, sparsity, description["frames"] == "raw")
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"the dictionary is damaged ({error!r})") from error
        if atoms.ndim != 2 or not atoms.size or not np.isfinite(atoms).all():
            raise InputError("the dictionary is damaged (its atoms are not a table of numbers)")
        self.description = description

    def __repr__(self) -> str:
        return "DictionaryModel(atoms={}, order={})".format(*self.dictionary.atoms.shape)

    def inverse_filter(self, samples: ArrayLike, sample_rate: float) -> Source:
        """The glottal flow and its derivative, as `jaffect.glottal.qcp` gives them."""
        learnt = self.dictionary
        return signals.apply(lambda x: dictionary.inverse_filter(x, learnt), samples, sample_rate)

    def predict(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            "a dictionary gives glottal flow only: use `jaffect glottal --model=MODEL`"
        )

    embed = predict

    def evaluate(self, data: sources.Sources, workdir: storage.PathLike) -> workdirs.Result:
        """Compares the dictionary with IAIF on recordings that it was not trained on."""
        from jaffect.tasks.glottal import reporting  # Plotting is slow to import.

        paths, folder = sources.paths(data), Path(workdir).expanduser()
        rows, trained = sources.labelled(paths), self.description["training"]
        digests, known = cache.digests(rows), set(trained["recordings"])
        seen = [row for row, digest in zip(rows, digests, strict=True) if digest in known]
        refuse_rows([f"{row.where}: {row.file}: the model was trained on it" for row in seen])
        own = saved.digest(self.dictionary.atoms)
        scores = scoring.against_iaif(self.dictionary, rows)

        def work() -> dict[str, Any]:
            groups, protocol = splits.grouping(scoring.as_labelled(rows))[1], "a saved dictionary"
            if shared := sorted(set(groups.tolist()) & set(trained["groups"])):
                protocol += f", which was trained on speakers also named {', '.join(shared[:8])}"
            synthetic = scoring.on_synthetic_voices(self.dictionary, _SYNTHETIC_VOICES)
            metrics = scoring.measure(rows, scores, groups, synthetic, protocol)
            tables.write(folder / "predictions.csv", scoring.predictions(rows, 0, scores))
            reporting.write(folder, paths, metrics)
            return metrics

        identity = {"model": own, "data": cache.fingerprint(rows, digests)}
        return workdirs.run_once(folder, identity, paths, work)
