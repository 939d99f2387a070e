"""Glottal inverse filtering with a learnt dictionary of vocal tracts (thesis section 4.3).

jaffect train --config=glottal_dictionary --data=corpus.csv --workdir=run

The data needs speakers and no labels. Add `--config.recipe=thesis` for Algorithm 1 as printed,
which does not recover the glottal flow.
"""

from ml_collections import ConfigDict

from . import ser_blstm


def get_config() -> ConfigDict:
    blstm, config = ser_blstm.get_config(), ConfigDict()
    config.task = "glottal"
    config.recipe = "default"
    config.seed = 0
    config.note = ""  # Shown in the report.

    config.atoms = 512  # K. It is lowered if a fold has fewer than four voiced frames for each.
    config.order = 20  # P
    # λ. Errors beyond λ/2 go into the excitation. A `tract` frame's least error has unit power.
    config.sparsity = 16.0
    config.frames = "tract"  # The glottal tilt is removed and frames are weighted; or raw.
    config.start = "frames"  # Atoms start as single frames' own filters; or random.

    config.split = blstm.split
    config.train = {
        "iterations": 30,
        "tolerance": 1e-3,  # Stops when an iteration gains less than this share of the objective.
        "batch_size": 8192,
    }
    config.synthetic_voices = 30  # Of each phonation, to score every method against true flow.

    config.quick = {
        "atoms": 64,
        "split": blstm.quick.split,
        "train": {"iterations": 4},
        "synthetic_voices": 6,
    }
    config.recipes = {"thesis": {"atoms": 32, "sparsity": 0.02, "frames": "raw", "start": "random"}}
    return config
