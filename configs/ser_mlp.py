"""Speech emotion with the pre-trained MLP: a softmax on the autoencoder (thesis section 4.2.4).

jaffect train --config=ser_mlp --data=corpus.csv --workdir=run

It also takes one vector for each recording, as in `--config.features=functionals`.
"""

from ml_collections import ConfigDict

from . import ser_blstm


def get_config() -> ConfigDict:
    config = ser_blstm.get_config()
    config.blstm_layers = 0
    config.train.update(fine_tune=True, learning_rate=1e-3, weight_decay=0.05, epochs=100.0)
    config.recipes.thesis.train.fine_tune = True
    return config
