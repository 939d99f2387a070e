"""The two-layer LSTM language model (thesis section 6.3).

jaffect train --config=lstm_lm --data=corpus.txt --workdir=run

Add `--config.recipe=thesis` for the thesis's own training settings, and `--config.initial=MODEL` to
fine-tune a saved model. A setting that is a tuple is a grid: validation perplexity chooses from it.
"""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.task = "lm"
    config.recipe = "default"
    config.seed = 0
    config.note = ""  # Shown in the report.

    config.initial = ""  # A saved model to fine-tune. Its vocabulary and shape are kept.
    config.lexicon = ""  # A LIWC .dic or .dicx, in place of the built-in lexicon.
    config.text = {
        "tokens": "words",  # Punctuation is dropped; or spaces, for text that is already split.
        "vocabulary": 10_000,
        "least_count": 2,  # Rarer words are <unk>, so that the model learns to expect new words.
    }
    config.split = {
        "by": "auto",  # Or speaker, conversation, position; these set a `split` column aside.
        "shares": (75.0, 15.0, 10.0),
        "seed": 0,
    }
    config.model = {"size": 200, "layers": 2, "tied": True}
    config.train = {
        "epochs": 4.0,
        "least_steps": 300,  # A small corpus gets more epochs. The best of them is kept.
        "most_steps": 0,  # 0 is no limit.
        "validation_tokens": 1_000_000,  # Validation reads at most about so many.
        "batch_size": 32,
        "window": 20,
        "optimizer": "adam",
        "learning_rate": (4e-3,),
        "steady_epochs": 4,  # After these, sgd's rate halves every epoch.
        "dropout": (0.15,),
        "weight_decay": 0.1,
        "forgetting": 0.05,  # The share of utterances that are read without those before them.
        "precision": "bfloat16",  # Of the large products' factors, if the device has it.
    }

    config.quick = {
        "text": {"vocabulary": 4000},
        "train": {
            "epochs": 1.0,
            "least_steps": 100,
            "most_steps": 600,
            "validation_tokens": 30_000,
        },
    }
    thesis = {
        "epochs": 13.0,
        "least_steps": 0,
        "batch_size": 20,
        "optimizer": "sgd",
        "learning_rate": (1.0,),
        "dropout": (0.0,),
        "weight_decay": 0.0,
        "forgetting": 0.0,
        "precision": "float32",
    }
    config.recipes = {
        "thesis": {"model": {"tied": False}, "train": thesis},
        "thesis_fine_tuning": {"train": thesis | {"learning_rate": (0.25,), "steady_epochs": 1000}},
    }
    return config
