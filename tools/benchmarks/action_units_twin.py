"""The action unit CNN in PyTorch, in its fastest form: channels last, and pooling before ReLU."""

from typing import Any

import numpy as np
import torch
from torch.nn import functional


class ActionUnitCNN(torch.nn.Module):
    def __init__(self, units: int, dropout: float = 0.1) -> None:
        super().__init__()
        self.first, self.second = torch.nn.Conv2d(1, 70, 5), torch.nn.Conv2d(70, 10, 5)
        self.shared, self.output = torch.nn.Linear(810, 100), torch.nn.Linear(100, units + 1)
        self.drop = torch.nn.Dropout(dropout)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x = images[..., None].permute(0, 3, 1, 2)
        for layer in (self.first, self.second):
            x = functional.max_pool2d(layer(x), 2).relu_()
        shared = self.shared(self.drop(x.transpose(1, 2).flatten(1)))
        return self.output(self.drop(shared.relu())), shared

    def loss(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Equation 3.1. Every unit is coded."""
        targets = torch.cat([labels, labels.sum(1, keepdim=True) == 0], 1)
        return -(self(images)[0].log_softmax(1) * targets).sum() / len(images)

    def scores(self, crops: torch.Tensor, head: dict[str, torch.Tensor]) -> torch.Tensor:
        """From crops of 8 bits, with the `mean` face and the arrays of a `qda.Discriminants`."""
        x = crops / 255 - head["mean"]
        deviation, mean = torch.std_mean(x, (1, 2), correction=0, keepdim=True)
        shared = self((x - mean) / (deviation + 1e-3))[1]
        white = (shared - head["means"][:, :, None]) @ head["whiteners"]
        each = head["offsets"][..., None] - white.square().sum(-1) / 2
        return (each[:, 1] - each[:, 0]).T.asinh().sigmoid()

    def adopt(self, params: Any) -> None:
        """Takes the weights of a `jaffect.models.action_units.ActionUnitCNN`."""
        state = {}
        for name, layer in (("first", 1), ("second", 2)):
            state[f"{name}.weight"] = params[f"kernel_{layer}"].transpose(3, 2, 0, 1)
            state[f"{name}.bias"] = params[f"bias_{layer}"]
        for name in ("shared", "output"):
            state[f"{name}.weight"] = params[name]["kernel"].T
            state[f"{name}.bias"] = params[name]["bias"]
        self.load_state_dict({name: torch.tensor(np.array(value)) for name, value in state.items()})
