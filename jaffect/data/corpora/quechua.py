"""The baselines' arrays of the Quechua Collao corpus (Paccotacya-Yanque et al., 2022)."""

import pandas as pd

from jaffect.data import archives
from jaffect.data.corpora import Tree, corpus
from jaffect.errors import InputError

_RATINGS = ("valence", "arousal", "dominance")


@corpus("Quechua Collao", r"/sets/x_train\.npy$", counts={"rows": 12_420}, facts={"scale": (1, 5)})
def quechua_collao(tree: Tree) -> pd.DataFrame:
    parts = []
    for split in ("train", "val", "test"):
        names = [f"{axis}_{split}.npy" for axis in "xy"]
        x, y = (archives.read_array(tree.one(f"/sets/{name}$", f"sets/{name}")) for name in names)
        if x.ndim != 2 or y.shape != (len(x), len(_RATINGS)):
            raise InputError(f"{tree.folder}: {' and '.join(names)} are {x.shape} and {y.shape}")
        known = {"file": [f"{split}/{i}" for i in range(len(x))], "split": split}
        ratings = dict(zip(_RATINGS, y.T, strict=True))
        parts.append(pd.DataFrame(x).add_prefix("x").assign(**known, **ratings))
    return pd.concat(parts)
