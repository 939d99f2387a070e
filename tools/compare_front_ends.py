"""Thesis section 4.2.10: front ends, context and autoencoders, compared on one split.

Each autoencoder is pre-trained and frozen, and a softmax layer is trained on its bottleneck. The
split is the first of three folds by speaker.

    .venv/bin/python tools/compare_front_ends.py CORPUS
"""

import argparse
import itertools
from pathlib import Path

import numpy as np

from jaffect import engine, metrics
from jaffect.tasks import settings
from jaffect.tasks.ser import experiment, training
from jaffect.tasks.ser.scoring import percent

AUTOENCODERS = ("tied", "untied", "deep")
SOFTMAX_ONLY = {
    "split": {"protocol": "kfold", "folds": 3},
    "train": {"fine_tune": False, "learning_rate": 3e-2, "epochs": 30},
    "augment": dict.fromkeys(settings.resolve("ser_mlp").augment, 0),
}


def held_out_recall(corpus: Path, quick: bool, choices: dict[str, object]) -> float:
    config = settings.resolve("ser_mlp", quick, SOFTMAX_ONLY | choices)
    data = experiment.prepare(config, [corpus])
    network, fold = experiment.build_network(config, data), data.splits.folds[0]
    (weights,) = training.fit(config, network, data.clips, data.kind, data.labels, [fold]).weights
    scores = network.scores(network.tally_rows(weights, data.clips.of_rows(fold.test)))
    truth = data.labels[fold.test]
    counts = metrics.confusion(truth, scores.argmax(1), np.zeros_like(truth), network.classes)
    return float(metrics.unweighted(counts[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument(
        "--features", nargs="+", default=["spectrogram513", "spectrogram", "logmel"]
    )
    parser.add_argument("--contexts", nargs="+", type=int, default=[1, 5])
    parser.add_argument("--quick", action="store_true")
    flags = parser.parse_args()
    engine.configure()
    print("| Features | Context | " + " | ".join(AUTOENCODERS) + " |\n" + "|---" * 5 + "|")
    for features, context in itertools.product(flags.features, flags.contexts):
        # The thesis's examples are 513-256-128-64 and, for log-mel, 200-100-50.
        layers = 2 if features == "logmel" else 3
        choices = {"features": features, "context": context, "encoder_layers": layers}
        cells = [
            percent(held_out_recall(flags.corpus, flags.quick, choices | {"autoencoder": name}))
            for name in AUTOENCODERS
        ]
        print(f"| `{features}` | {context} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
