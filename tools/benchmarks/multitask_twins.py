"""`jaffect.models.multitask` in PyTorch. tests/test_multitask.py shows that they agree."""

from typing import Any

import numpy as np
import torch


class MultiTask(torch.nn.Module):
    """MTL-2's three second layers are one product, which is faster than three."""

    def __init__(
        self, inputs: int, width: int, shared: bool, shares: np.ndarray, dropout: float = 0.0
    ) -> None:
        super().__init__()
        branches = 1 if shared else len(shares)
        self.first = torch.nn.Linear(inputs, width)
        self.second = torch.nn.Linear(width, branches * width)
        self.output = torch.nn.Linear(width, len(shares))
        self.dropout, self.shared = torch.nn.Dropout(dropout), shared
        self.register_buffer("shares", torch.tensor(shares, dtype=torch.float32))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for layer in (self.first, self.second):
            x = self.dropout(layer(x).relu_())
        if self.shared:
            return self.output(x)
        return (x.view(len(x), *self.output.weight.shape) * self.output.weight).sum(
            -1
        ) + self.output.bias

    def loss(self, features: torch.Tensor, ratings: torch.Tensor) -> torch.Tensor:
        return (self(features) - ratings).square().mean(0) @ self.shares

    def adopt(self, params: Any) -> None:
        state = {"output.weight": params["kernel"], "output.bias": params["bias"]}
        for name in ("first", "second"):
            state |= {
                f"{name}.weight": params[name]["kernel"].T,
                f"{name}.bias": params[name]["bias"],
            }
        self.load_state_dict({k: torch.tensor(np.array(v)) for k, v in state.items()}, strict=False)
