"""Facial action units with the multi-label CNN and a QDA for each unit (thesis chapter 3).

jaffect train --config=au_cnn --data=faces.csv --workdir=run

Add `--config.recipe=thesis` for the thesis's own protocol, normalisation and search.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.task = "au"
    config.recipe = "default"
    config.seed = 0
    config.note = ""  # Shown in the report.
    config.example_crops = 5  # Of each kind in the report; 0 shows nobody's face.

    config.present_from = 0  # The least intensity that counts; 0 is the corpus's custom, or 1.
    config.faces = {
        "side": 48,
        "ready_up_to": 64,  # A picture with no longer side than this is taken as a crop.
    }
    config.normalise = {
        "contrast": 3.0,  # Evens out lighting over this many pixels; 0 does not.
        "subject_mean": True,  # Also trains a network on faces less their subject's mean.
        "variance": True,  # Each input gets zero mean and unit variance.
    }
    config.network = {"filters": (70, 10), "kernel": 5, "pool": 2, "hidden": 100}
    config.head = "qda"  # After the multi-label softmax loss; or sigmoid.
    config.qda = {"shrinkage": 0.3, "pooling": 0.8}

    config.split = {
        "protocol": "auto",  # Or subject, kfold, column, given, rows.
        "folds": 5,
        "most_groups_left_out": 12,  # With more subjects than this, `auto` is kfold.
        "validation_share": 0.25,
        "cross_domain": True,  # Also trains on each domain alone, and tests on the others.
    }
    config.train = {
        "steps": 3000,
        "most_epochs": 75.0,  # A small corpus takes fewer steps.
        "batch_size": 32,
        "optimizer": "adam",
        "learning_rate": 3e-3,
        "momentum": 0.9,
        "weight_decay": 0.05,
        "dropout": 0.1,
        "validate_every": 250,
        "patience": 0,  # Validations without a gain before stopping; 0 never stops early.
    }
    config.augment = {"mirror": True, "shift": 2.0, "zoom": 0.05}
    config.search = {
        "trials": 0,
        "learning_rate": (1e-4, 3e-4, 1e-3, 3e-3, 1e-2),
        "weight_decay": (5e-6, 5e-5, 5e-4, 5e-3),
        "momentum": (0.5, 0.6, 0.7, 0.8, 0.9),
        "kernel": (5, 7, 9, 11, 13, 15),
        "pool": (2, 3, 4),
    }

    config.quick = {
        "split": {"protocol": "auto", "folds": 3, "most_groups_left_out": 0},
        "train": {"steps": 200, "validate_every": 50},
    }
    config.recipes = {
        "thesis": {
            "normalise": {"contrast": 0.0},
            "qda": {"shrinkage": 1e-4, "pooling": 0.0},
            "split": {"protocol": "subject"},
            "train": {
                "steps": 10_000,
                "most_epochs": 1e6,
                "batch_size": 64,
                "optimizer": "sgd",
                "learning_rate": 1e-2,
                "weight_decay": 5e-4,
                "dropout": 0.5,
                "patience": 4,
            },
            "augment": {"zoom": 0.0},
            "search": {"trials": 10},
        }
    }
    return config
