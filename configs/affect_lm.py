"""Affect-LM beside its LSTM baseline (thesis section 6.5).

jaffect train --config=affect_lm --data=corpus.csv --workdir=run
jaffect generate --model=run --prompt="i feel so" --affect=sad --strength=3

Add `--config.recipe=thesis` for the thesis's own training settings and its grid of strengths.
"""

from ml_collections import ConfigDict

from . import lstm_lm


def get_config() -> ConfigDict:
    config = lstm_lm.get_config()
    config.affect = {
        "strength": (1.0,),  # β in training.
        "shrinkage": (100.0,),  # Holds back what the term learns of a word from few cases.
        "hidden": 100,
        "centred": True,  # The term is zero where there is no affect.
        "pooled": True,  # The words of a category share a part of their embedding.
    }
    config.study = {"sentences": 400, "strengths": (0.0, 1.0, 2.0, 3.0, 4.0, 5.0)}

    config.quick.study = {"sentences": 100, "strengths": (0.0, 1.0, 2.0, 3.0)}
    config.recipes.thesis.affect = {
        "strength": (1.0, 1.5, 1.75, 2.0, 2.25, 2.5, 3.0),
        "shrinkage": (0.0,),
        "centred": False,
        "pooled": False,
    }
    config.recipes.thesis_fine_tuning.affect = {
        "strength": (1.0, 1.5, 1.75, 2.0),
        "shrinkage": (0.0,),
    }
    return config
