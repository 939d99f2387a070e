"""Speech-LM beside the LSTM baseline, Affect-LM and a control (thesis section 6.6).

jaffect train --config=speech_lm --data=aligned/ --workdir=run
jaffect generate --model=run --speech=beginning.wav

Add `--config.recipe=thesis` for the thesis's own training settings and grids.
"""

from ml_collections import ConfigDict

from . import affect_lm


def get_config() -> ConfigDict:
    config = affect_lm.get_config()
    del config.study, config.quick.study
    config.train.update(epochs=6.0, batch_size=20, dropout=(0.3,), weight_decay=0.3)
    config.speech = {
        "features": "auto",  # Or functionals, voice, IS11, columns.
        "strength": (1.5,),  # β in training.
        "shrinkage": (1000.0,),
        "size": 64,
        "layers": 1,
        "dropout": 0.2,
        "disguise": True,  # In training, speakers swap their mean features.
        "control": True,  # Also trains on words whose features are shuffled.
    }

    config.recipes.thesis.train.learning_rate = (0.25, 0.5, 1.0)
    config.recipes.thesis.affect.strength = (1.0, 1.5, 2.0, 2.5)
    config.recipes.thesis.speech = {
        "strength": (0.5, 1.0, 1.5, 2.0),
        "shrinkage": (0.0,),
        "size": 200,
        "layers": 2,
        "dropout": 0.0,
        "disguise": False,
    }
    return config
