"""Speech emotion with the two-layer BLSTM on TIED-128-5 (thesis section 4.2).

jaffect train --config=ser_blstm --data=corpus.csv --workdir=run

Add `--config.recipe=thesis` for the thesis's own training settings.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.task = "ser"
    config.recipe = "default"
    config.seed = 0
    config.note = ""  # Shown in the report.

    config.features = "spectrogram"  # Any kind that `jaffect features` writes by frame.
    config.context = 5  # Frames in a window.
    config.stride = 4  # Frames between windows.
    config.scaler = {
        "floor_db": 55.0,  # A spectrum is cut off at white noise this far under the speech.
        "whitening": 0.5,
        "level": 0.5,
    }
    config.autoencoder = "tied"  # tied, untied (both stacked greedily) or deep.
    config.encoder_layers = 3  # Each is half as wide as the one below.
    config.blstm_layers = 2
    config.blstm_size = 30
    config.vote = "soft"  # The mean of the frames' probabilities; or majority.

    config.split = {
        "protocol": "auto",  # Or speaker, session, kfold, given, rows.
        "folds": 5,
        "most_groups_left_out": 12,  # With more groups than this, `auto` is kfold.
    }
    config.pretrain = {
        "epochs": 2.0,
        "batch_size": 500,
        "corruption": 0.2,
        "optimizer": "adam",
        "learning_rate": 1e-3,
        "momentum": 0.9,
        "weight_decay": 1e-4,
    }
    config.train = {
        "epochs": 240.0,
        "batch_size": 32,
        "crop_frames": 192,  # 0 trains on whole utterances.
        "optimizer": "adam",
        "learning_rate": 6e-3,
        "momentum": 0.9,
        "weight_decay": 0.15,
        "input_noise": 0.0,  # Standard deviations.
        "weight_noise": 0.0,
        "balance": True,  # Every class counts the same.
        "reduction": "mean",  # Over frames and utterances; or sum.
        "fine_tune": False,  # Whether the encoder learns too.
        "patience": 0,  # Validations without a gain before stopping; 0 never stops early.
    }
    config.augment = {
        "shift_octaves": 0.2,  # Pitch and formants move by up to this much.
        "colour_db": 1.5,  # The deviation of a random frequency response.
        "hidden_band": 0.2,  # The widest share of bins set to their mean.
        "stretch": 0.15,  # The largest change of tempo.
        "degraded": 0.25,  # The share of clips that lose their treble, and that gain hiss.
        "mixup": 1.0,
    }
    config.search = {
        "trials": 0,
        "learning_rate": (6e-4, 8e-4, 1e-3, 2e-3, 4e-3),  # The thesis's, times 100 for Adam.
        "momentum": (0.7, 0.8, 0.9),
        "input_noise": (0.0, 0.1, 0.2, 0.3),
        "weight_noise": (0.0, 0.05, 0.1, 0.15, 0.2),
    }
    config.embed = {
        "size": 30,
        "epochs": 10.0,
        "batch_size": 32,
        "optimizer": "adam",
        "learning_rate": 1e-2,
        "momentum": 0.9,
        "weight_decay": 0.0,
    }

    config.quick = {
        "split": {"folds": 3, "most_groups_left_out": 0},
        "pretrain": {"epochs": 0.2},
        "train": {"epochs": 15.0},
        "embed": {"epochs": 2.0},
    }
    config.recipes = {
        "thesis": {
            "stride": 1,
            "scaler": {"floor_db": 200.0, "whitening": 0.0, "level": 1.0},
            "vote": "majority",
            "pretrain": {"epochs": 5.0, "optimizer": "sgd", "learning_rate": 1e-4, "momentum": 0.0},
            "train": {
                "epochs": 100.0,
                "batch_size": 1300,
                "crop_frames": 0,
                "optimizer": "sgd",
                "learning_rate": 1e-5,
                "momentum": 0.9,
                "weight_decay": 0.0,
                "input_noise": 0.1,
                "weight_noise": 0.05,
                "balance": False,
                "reduction": "sum",
                "fine_tune": False,
                "patience": 5,
            },
            "augment": dict.fromkeys(config.augment, 0.0),
            "search": {"learning_rate": (6e-6, 8e-6, 1e-5, 2e-5, 4e-5)},
        }
    }
    return config
