"""IMA on words and the non-verbal voice features of their utterances (thesis section 5.6).

jaffect train --config=ima_words --data=aligned --workdir=run

With emotion labels it also gives the thesis's Table 5.4 and Figure 5.7.
"""

from ml_collections import ConfigDict

from . import ima


def get_config() -> ConfigDict:
    config = ima.shared()
    config.task = "ima_words"
    config.features = "auto"  # See docs/words.md.
    config.least_count = 5  # A rarer word is missing, and only its voice counts.
    config.most_words = 10_000
    config.longest_context = 50  # Words. A longer utterance is paired in stretches.
    config.test_share = 0.2  # Of the speakers, if there are labels and no split.
    config.truth = {
        "lexicon": "",  # A LIWC-format file that says which words are affective; else the built-in.
        "neutral": "neutral,neu,n",  # The labels of voices that say nothing of affect.
    }

    config.dimensions = (50, 2)
    config.width = (50,)
    config.neighbours = (10, 50)
    config.baselines = "mvae,jmvae"
    # An epoch passes over all pairs of a word and a voice within an utterance.
    config.autoencoder.update(epochs=2.0, batch_size=1024, learning_rate=5e-3)
    config.critic.update(epochs=1.0, batch_size=2048, learning_rate=1e-2)
    config.importance.prior = (0.2, 0.6)
    config.sweep = (0.05, 0.2, 0.4, 0.6, 0.8)

    thesis = config.recipes.thesis
    thesis.features = "voice"
    thesis.autoencoder.alignment_weight = 1000.0
    thesis.importance.local_weight = (1.0, 100.0)
    config.quick.update(dimensions=(50,), baselines="", sweep=(0.05, 0.6))
    config.quick.autoencoder.epochs = config.quick.critic.epochs = 0.1
    return config
