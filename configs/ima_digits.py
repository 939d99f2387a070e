"""IMA and its baselines on images paired with spoken digits (thesis Tables 5.2 and 5.3).

jaffect train --config=ima_digits --data=tfds:mnist --data=tfds:spoken_digit --workdir=run

`--config.noise=structured` makes the distractors as varied as the signal.
"""

from ml_collections import ConfigDict

from . import ima


def get_config() -> ConfigDict:
    config = ima.shared()
    config.task = "ima_digits"
    config.dimensions = (50, 2)
    config.width = (128,)
    config.autoencoder.update(alignment_weight=0.5, learning_rate=5e-3)
    config.noise = "white"  # Or "structured", or "none".
    config.noise_share = 0.1  # The thesis's R.
    config.image_share = 1.0  # Of the images, to use.
    # How recordings are held out. Baselines and the saved model use the first; IMA uses each.
    config.splits = ("take", "speaker")

    config.recipes.thesis.width = (500, 100)
    config.quick.update(dimensions=(50,), image_share=0.1, splits=("take",), sweep=(0.5,))
    config.quick.autoencoder.least_steps = 150
    return config
