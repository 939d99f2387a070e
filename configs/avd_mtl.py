"""Arousal, valence and dominance by multi-task learning (Parthasarathy and Busso, 2017).

jaffect train --config=avd_mtl --data=ratings.csv --workdir=run

Add `--config.widths=256,512,1024` for the paper's whole table, and `--config.recipe=paper` for its
own training settings.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.task = "avd"
    config.recipe = "default"
    config.seed = 0
    config.note = ""  # Shown in the report.

    # Or columns; or, from sound: functionals, IS13, ComParE, eGeMAPS, whisper or whisper:MODEL.
    config.features = "auto"
    config.levelled = False  # Trims sound and brings it to one level, which helps across corpora.
    config.scale = "auto"  # The lowest and highest rating, as in "1,7".

    config.models = ("STL", "MTL-1", "MTL-2")
    config.widths = (256,)
    config.dropout = 0.5
    config.grid = {"step": 0.1, "wide_step": 0.25}  # For the narrowest width, and for the others.
    config.split = {
        "protocol": "auto",  # Or speaker, session, kfold, given, rows or corpus.
        "folds": 5,
        "most_groups_left_out": 12,  # With more groups than this, `auto` is kfold.
    }
    config.train = {
        "loss": "concordance",  # Or mse.
        "epochs": 80.0,
        "least_steps": 300,  # A small corpus takes more epochs.
        "batch_size": 256,
        "optimizer": "adam",
        "learning_rate": 6e-3,
        "momentum": 0.9,
        "weight_decay": 0.5,
        "input_noise": 0.1,  # Standard deviations.
        "validations": 6,
        "patience": 0,  # Validations without a gain before stopping; 0 never stops early.
    }

    config.quick = {
        "grid": {"step": 0.5, "wide_step": 1.0},
        "split": {"folds": 3, "most_groups_left_out": 0},
        "train": {"epochs": 10.0, "least_steps": 100, "validations": 2},
    }
    config.recipes = {
        "paper": {
            "train": {
                "loss": "mse",
                "epochs": 200.0,
                "optimizer": "sgd",
                "learning_rate": 0.03,
                "weight_decay": 0.0,
                "input_noise": 0.0,
                "validations": 30,
                "patience": 10,
            }
        }
    }
    return config
