"""PyTorch twins of jaffect's models. tests/test_twins.py shows that they compute the same."""

from typing import Any

import numpy as np
import torch


class FrameClassifier(torch.nn.Module):
    """`torch.nn.LSTM` on a dense batch, which is several times faster than on a packed one."""

    def __init__(self, inputs: int, classes: int, layers: int = 2, size: int = 30) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(inputs, size, layers, bidirectional=True)
        self.output = torch.nn.Linear(2 * size, classes)

    def forward(self, codes: torch.Tensor) -> torch.Tensor:
        """`[frames, clips, inputs]` to `[frames, clips, classes]`."""
        return self.output(self.lstm(codes)[0])

    def loss(self, codes: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        logits = self(codes).flatten(0, 1)
        return torch.nn.functional.cross_entropy(logits, labels.repeat(len(codes)))

    def adopt(self, params: Any) -> None:
        """Takes the weights of a `jaffect.models.FrameClassifier`."""
        size = self.lstm.hidden_size
        state = {
            "output.weight": params["output"]["kernel"].T,
            "output.bias": params["output"]["bias"],
        }
        for k in range(self.lstm.num_layers):
            for direction, suffix in enumerate([f"l{k}", f"l{k}_reverse"]):
                kernel, bias = (params["blstm"][f"{n}_{k}"][direction] for n in ("kernel", "bias"))
                state[f"lstm.weight_ih_{suffix}"] = kernel[:-size].T
                state[f"lstm.weight_hh_{suffix}"] = kernel[-size:].T
                state[f"lstm.bias_ih_{suffix}"], state[f"lstm.bias_hh_{suffix}"] = bias, 0 * bias
        self.load_state_dict({name: torch.tensor(np.array(value)) for name, value in state.items()})
