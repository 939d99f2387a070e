"""Speech emotion with a linear head on the means of all layers of a frozen Whisper encoder.

jaffect train --config=ser_whisper --data=corpus.csv --workdir=run

Add `--config.encoder=small` for a larger encoder, which takes four times as long.
"""

from ml_collections import ConfigDict

from . import ser_blstm


def get_config() -> ConfigDict:
    blstm, config = ser_blstm.get_config(), ConfigDict()
    config.task = "ser_whisper"
    config.seed = blstm.seed
    config.note = ""  # Shown in the report.

    config.encoder = "openai/whisper-base"  # A size, a name on the Hugging Face hub, or a folder.
    config.split = blstm.split  # The same folds, so that `jaffect compare` is fair.
    config.head = {
        # Added to the covariance of standardised features. Each fold chooses one.
        "strengths": (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0),
        "inner_folds": 5,
    }

    config.quick = {"split": blstm.quick.split, "head": {"inner_folds": 3}}
    return config
