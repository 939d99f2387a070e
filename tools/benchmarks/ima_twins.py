"""IMA in PyTorch. tests/test_ima_models.py shows that it computes the same."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from benchmarks.ima import AUTOENCODER, DIMENSIONS, HIDDEN, IMPORTANCE, SHAPES


class Perceptron(torch.nn.Module):
    def __init__(self, *widths: int, dropout: float = 0.0) -> None:
        super().__init__()
        pairs = itertools.pairwise(widths)
        self.layers = torch.nn.ModuleList(torch.nn.Linear(*pair) for pair in pairs)
        self.dropout = torch.nn.Dropout(dropout)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for k, layer in enumerate(self.layers):
            x = layer(self.dropout(x.relu() if k else x))
        return x

    def adopt(self, params: Any) -> None:
        for k, layer in enumerate(self.layers):
            own = params.get(f"layer_{k}", params)
            layer.weight.data, layer.bias.data = (
                torch.tensor(np.array(x)) for x in (own["kernel"].T, own["bias"])
            )


class _Twin(torch.nn.ModuleDict):
    """Its parts are named as in the Flax module."""

    def adopt(self, params: Any) -> None:
        for name, part in self.items():
            part.adopt(params[name])


class Autoencoder(_Twin):
    TAKES = ("input_0", "input_1")

    def __init__(self) -> None:
        super().__init__()
        for j, (_, _, size, hidden) in enumerate(SHAPES):
            self[f"encoder_{j}"] = Perceptron(
                size, *hidden, DIMENSIONS, dropout=AUTOENCODER["dropout"]
            )
            self[f"decoder_{j}"] = Perceptron(DIMENSIONS, *hidden[::-1], size)

    def loss(self, pixels: torch.Tensor, speech: torch.Tensor) -> torch.Tensor:
        image = pixels / 255
        codes = torch.stack([self["encoder_0"](image), self["encoder_1"](speech)])
        joint = codes.mean(0)
        z = (
            joint + AUTOENCODER["latent_deviation"] * torch.randn_like(joint)
            if self.training
            else joint
        )
        errors = functional.binary_cross_entropy_with_logits(
            self["decoder_0"](z), image, reduction="sum"
        )
        errors += 0.5 * functional.mse_loss(self["decoder_1"](z), speech, reduction="sum")
        return (
            AUTOENCODER["global_weight"] * 0.5 * joint.square().sum()
            + AUTOENCODER["reconstruction_weight"] * errors
            + AUTOENCODER["alignment_weight"] * (codes - joint).square().sum()
        ) / len(image)


class Importances(_Twin):
    TAKES = ("input_0", "input_1", "cues", "evidence", "code_0", "code_1", "partner_0", "partner_1")

    def __init__(self, prior: float) -> None:
        super().__init__()
        self.prior = prior
        for j, (_, _, size, _) in enumerate(SHAPES):
            self[f"input_{j}"] = Perceptron(size, *HIDDEN, dropout=IMPORTANCE["dropout"])
            self[f"output_{j}"], self[f"cue_{j}"] = Perceptron(HIDDEN[-1], 1), Perceptron(2, 16, 1)

    def logits(self, j: int, x: torch.Tensor, cues: torch.Tensor) -> torch.Tensor:
        return (self[f"output_{j}"](self[f"input_{j}"](x).relu()) + self[f"cue_{j}"](cues))[:, 0]

    def loss(self, pixels: torch.Tensor, speech: torch.Tensor, *rest: torch.Tensor) -> torch.Tensor:
        (cues, evidence, *codes), losses = rest, []
        for j, x in enumerate((pixels / 255, speech)):
            logits = self.logits(j, x, cues[:, j])
            mean, vote = logits.sigmoid().mean(), (evidence[:, j] / 2).tanh()
            local = (
                mean * (mean / self.prior).log()
                + (1 - mean) * ((1 - mean) / (1 - self.prior)).log()
            )
            mixture = functional.softplus(logits) - functional.softplus(logits + evidence[:, j])
            mixture += 0.3 * vote.abs() * functional.softplus(-vote.sign() * logits)
            share = (-logits).sigmoid()
            share = share / share.sum()
            code, partner = (own - share @ own for own in codes[j::2])
            losses += [
                IMPORTANCE["local_weight"] * local,
                IMPORTANCE["evidence_weight"] * mixture.mean(),
                IMPORTANCE["covariance_weight"]
                * ((partner * share[:, None]).T @ code).square().sum(),
            ]
        return torch.stack(losses).sum()


@torch.inference_mode()
def embed(
    autoencoder: Autoencoder, importances: Importances, pixels: torch.Tensor, speech: torch.Tensor
) -> torch.Tensor:
    weighted, mass = 0.0, 0.0
    for j, x in enumerate((pixels / 255, speech)):
        code = autoencoder[f"encoder_{j}"](x)
        output = autoencoder[f"decoder_{j}"](code)
        errors = (
            0.5 * (output - x).square()
            if j
            else functional.binary_cross_entropy_with_logits(output, x, reduction="none")
        )
        cues = (torch.stack([errors.sum(1), code.square().sum(1)], 1) + 1e-3).log()
        weight = importances.logits(j, x, cues).sigmoid()[:, None]
        weighted, mass = weighted + weight * code, mass + weight
    return weighted / mass


def precision_at(
    points: np.ndarray, labels: np.ndarray, counts: Sequence[int], queries: int
) -> np.ndarray:
    """For the first `queries` rows, by one product and `topk` for each block of them."""
    x, y, found = torch.from_numpy(points), torch.from_numpy(labels), []
    lengths, ks = x.square().sum(1), torch.tensor(counts)
    for rows in torch.arange(queries).split(64):
        distances = torch.addmm(lengths, x[rows], x.T, alpha=-2)
        distances[torch.arange(len(rows)), rows] = torch.inf
        nearest = distances.topk(max(counts), largest=False).indices
        found.append((y[nearest] == y[rows, None]).cumsum(1)[:, ks - 1] / ks)
    return torch.cat(found).numpy()
