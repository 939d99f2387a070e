"""The importance-based multimodal autoencoder on any paired modalities (thesis chapter 5).

jaffect train --config=ima --data=pairs.npz --workdir=run

`--config.recipe=thesis` trains with the losses and the schedule as printed.
"""

from typing import Any

from ml_collections import ConfigDict


def _stage(**settings: Any) -> dict[str, Any]:
    """A schedule. It runs `epochs`, or `least_steps` if that is more, and is validated 20 times."""
    return {"optimizer": "adam", "weight_decay": 0.01, "patience": 20} | settings


def shared() -> ConfigDict:
    """The settings that `ima`, `ima_digits` and `ima_words` have in common.

    A tuple marked "each" takes one value for all modalities, or one for each, in order.
    """
    config = ConfigDict()
    config.seed = 0
    config.note = ""  # Shown in the report.
    config.recipe = "default"

    config.dimensions = (50,)  # Of the embedding. Each is scored; the first is saved.
    config.width = (256,)  # Each: of the encoder's and the decoder's hidden layers.
    config.layers = 2  # A categorical modality has none: it is a table of embeddings.
    config.autoencoder = _stage(
        epochs=10.0,
        least_steps=1000,
        batch_size=256,
        learning_rate=3e-3,
        dropout=0.1,
        global_weight=0.03,  # The weights of equation 5.3.
        alignment_weight=0.2,  # If `balanced`, this is for 50 dimensions, and more for fewer.
        reconstruction_weight=(1.0,),  # Each.
        annealing=0.4,  # The share of the steps over which the first two rise from zero.
        balanced=True,  # Gives every modality the same reconstruction loss to begin with.
        latent_deviation=1.0,  # Of the posterior. With 0, codes can shrink instead of aligning.
    )
    # Critics score the agreement of the rows that they were not trained on.
    config.critic = _stage(
        epochs=4.0,
        least_steps=400,
        batch_size=512,
        learning_rate=3e-3,
        dropout=0.1,
        patience=5,
        folds=3,
        width=128,
        dimensions=16,
    )
    config.importance = _stage(
        epochs=40.0,
        least_steps=300,
        batch_size=5000,
        learning_rate=1e-2,
        dropout=0.2,
        hidden=(64, 64),
        cues=True,  # Also shows the networks how well the autoencoder knows their input.
        prior=(0.9,),  # Each: rho, the expected share of important rows.
        local_weight=(0.1,),  # Each. The weights of equation 5.7.
        covariance_weight=0.1,
        covariance="whitened",  # Against the other modalities; or "printed", against z.
        evidence_weight=1.0,
    )
    config.sweep = (0.1, 0.3, 0.5, 0.7, 0.95)  # Further priors, scored where the noise is known.

    # They have the autoencoder's layers and schedule, and these weights in place of its own.
    config.baselines = "vae,mvae,jmvae"
    config.vae = {"global_weight": 0.3, "dropout": 0.2}
    config.mvae = {"global_weight": 0.6, "dropout": 0.2}
    config.jmvae = {"global_weight": 0.15, "alignment_weight": 0.5, "dropout": 0.2}
    config.in_a_plane = {  # Their settings in one or two dimensions.
        "vae": {"global_weight": 0.3, "dropout": 0.2},
        "mvae": {"global_weight": 0.15, "dropout": 0.05},
        "jmvae": {"global_weight": 0.03, "alignment_weight": 0.02, "dropout": 0.05},
    }

    config.neighbours = (10, 50, 100)
    config.classifier = _stage(
        epochs=10.0,
        least_steps=300,
        batch_size=512,
        learning_rate=1e-2,
        dropout=0.0,
        width=50,  # 0 makes its layers as wide as the embedding.
        rate_factors=(0.3, 1.0, 3.0),  # The validation rows choose among these learning rates.
    )

    config.recipes = {
        "thesis": {
            "autoencoder": {
                "epochs": 100.0,
                "learning_rate": 1e-3,
                "dropout": 0.0,
                "global_weight": 1.0,
                "alignment_weight": 1.0,
                "annealing": 0.0,
                "balanced": False,
                "latent_deviation": 0.0,
            },
            "importance": {
                "epochs": 100.0,
                "dropout": 0.0,
                "cues": False,
                "local_weight": (1.0,),
                "covariance_weight": 1.0,
                "covariance": "printed",
                "evidence_weight": 0.0,
            },
            "classifier": {"width": 0},
        }
    }
    config.quick = {
        "autoencoder": {"epochs": 2.0, "least_steps": 300},
        "critic": {"epochs": 2.0, "least_steps": 150},
        "importance": {"epochs": 10.0, "least_steps": 150},
        "classifier": {"epochs": 1.0, "least_steps": 100, "rate_factors": (1.0,)},
    }
    return config


def get_config() -> ConfigDict:
    config = shared()
    config.task = "ima"
    # Arrays, groups of columns or kinds of features, as in "face=au*,whisper". Empty takes all.
    config.modalities = ""
    config.likelihoods = ""  # Overrides the guesses, as in "image=bernoulli,age=gaussian".
    config.test_share = 0.2  # Of the groups, if there are labels and no split. 0 scores nothing.
    config.baselines = ""
    return config
