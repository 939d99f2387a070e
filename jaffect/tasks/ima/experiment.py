"""IMA on a user's own modalities: held-out scores, if anything can be scored, and the model."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaffect.data import manifest, modalities, paired_sources, sources
from jaffect.data.modalities import Collection
from jaffect.data.paired import PARTS, Paired
from jaffect.errors import InputError
from jaffect.tasks import saved
from jaffect.tasks import workdir as workdirs
from jaffect.tasks.ima import holding_out, scoring, seen, study
from jaffect.tasks.ima.network import Network
from jaffect.tasks.ima.training import Trainer

_MOST_MODALITIES, _LEAST_ROWS = 32, 30


def truth_of(collection: Collection, names: list[str], notes: list[str]) -> scoring.Truth:
    codes, distinct = pd.factorize(collection.facts["label"])
    labels = manifest.unify(distinct)[codes]
    if len(distinct) > min(scoring.MOST_CLASSES, max(2, len(labels) // 2)):
        notes.append(
            f"`label` has {len(distinct):,} values, too many for classes: it is not scored."
        )
        labels = np.full(len(labels), "", object)
    unknown = np.full(len(labels), np.nan, np.float32)
    return scoring.Truth(
        labels, np.stack([collection.noise.get(n, unknown) for n in names], 1, dtype=np.float32)
    )


def parts_of(collection: Collection) -> np.ndarray:
    """Each row's part under its usual name. All rows must have a part and a group, or none."""
    codes, distinct = pd.factorize(collection.facts["split"])
    spellings = pd.DataFrame({"split": distinct, "number": range(len(distinct))})
    parts = sources.table(spellings, {"split": ()}).splits()[codes]
    problems = {}
    if (parts != "").any():
        for i in np.flatnonzero(~np.isin(parts, PARTS)).tolist():
            problems[i] = f"its split is {parts[i]!r}, not train, validation or test"
    if (ungrouped := collection.facts["group"] == "").any() and not ungrouped.all():
        problems |= dict.fromkeys(
            np.flatnonzero(ungrouped).tolist(), "it has no group, as others do"
        )
    collection.refuse(problems)
    return parts


def save(
    workdir: Path,
    task: str,
    network: Network,
    schema: dict[str, Any],
    groups: np.ndarray,
    rows: Paired,
    **more: Any,
) -> None:
    """`groups` and `rows` are those of training, which `evaluate` must recognise."""
    more |= {"training_groups": sorted(set(groups) - {""}), "training_rows": seen.sample(rows)}
    description = {"network": network.as_json(), "preprocessing": schema} | more
    saved.save(workdir / "model", task, description, network.weights)


def describe(schema: dict[str, Any]) -> str:
    sizes = {
        name: len(own.get("classes", ())) or int(np.prod(own["shape"]))
        for name, own in schema.items()
    }
    parts = [f"{name} ({own['likelihood']}, {sizes[name]:,})" for name, own in schema.items()]
    return f"Modalities: {', '.join(parts)}."


def _read(config: Any, paths: list[Path]) -> tuple[Collection, dict[str, Any], Paired]:
    collection = paired_sources.for_training(paths, study.listed(config.modalities))
    if not 2 <= len(names := list(collection.values)) <= _MOST_MODALITIES:
        raise InputError(
            f"IMA needs 2 to {_MOST_MODALITIES} modalities, and the data has {len(names)} "
            f"({', '.join(names[:8])}); name them, as in --config.modalities=face,voice"
        )
    entries = [entry.partition("=") for entry in study.listed(config.likelihoods)]
    schema = modalities.schema(collection, {k.strip(): v.strip().lower() for k, _, v in entries})
    data, problems = modalities.encode(schema, collection)
    collection.refuse(problems)
    return collection, schema, data


def train(config: Any, paths: list[Path], workdir: Path) -> workdirs.Result:
    study.check(config)
    collection, schema, data = _read(config, paths)
    networks, facts = study.modalities(config, schema), collection.facts
    notes, given = list(collection.notes), parts_of(collection)
    truth = truth_of(collection, list(schema), notes)
    scorable = bool((truth.labels != "").any() or np.nansum(truth.noise)) and config.test_share > 0
    if len(data) < _LEAST_ROWS:
        raise InputError(f"the data has {len(data)} rows, and IMA needs at least {_LEAST_ROWS}")
    nothing, own_split = np.full(len(data), "", object), bool((given != "").any())
    # Without a given split, the saved model learns from all rows, whatever their label or group.
    final = holding_out.make(nothing, nothing, facts["file"], 0, config.seed)
    split = final
    if own_split or scorable:
        split = holding_out.make(
            given, facts["group"], facts["file"], config.test_share, config.seed
        )

    def trainer(rows: holding_out.Split, prefix: str = "") -> Trainer:
        return Trainer(config, networks, data, rows["train"], rows["validation"], workdir, prefix)

    first = trainer(split)
    if leaked := seen.share(seen.sample(data.subset(split["train"])), data.subset(split.scored)):
        notes.append(f"About {leaked:.0%} of the scored rows are copies of training rows.")

    def work() -> dict[str, Any]:
        from jaffect.tasks.ima import reporting  # Plotting is slow to import.

        findings = study.run(first, split, truth)
        network, curves, taught = findings.network, first.curves, ~split["test"]
        if scorable and not own_split:
            network = (last := trainer(final, "final_")).network(config.dimensions[0])
            curves, taught = curves | last.curves, np.ones(len(data), bool)
            notes.append("The saved model was then trained on all rows.")
        save(workdir, "ima", network, schema, facts["group"][taught], data.subset(taught))
        study.write_predictions(
            workdir, findings, facts["file"][split.scored], facts["group"][split.scored]
        )
        summary = [describe(schema), *study.summary(findings), *notes]
        title = f"IMA on {', '.join(path.name for path in paths)}"
        reporting.write(workdir, title, summary, reporting.results(findings), config, curves)
        return {"summary": summary} | findings.scores

    labels = modalities.fingerprint(truth.labels, truth.noise, facts["group"], given)
    identity = {
        "config": config.to_dict(),
        "data": modalities.fingerprint(*data.items.values(), data.index),
        "labels": labels,
        "modalities": list(schema),
    }
    return workdirs.run_once(workdir, identity, paths, work, [split.as_json()])
