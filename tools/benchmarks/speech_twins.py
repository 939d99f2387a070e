"""PyTorch twins of the speech emotion network. As a script: `WEIGHTS SOUND`, prints the scores."""

import functools
import sys
from typing import Any

import numpy as np
import torch

from benchmarks.twins import FrameClassifier

BINS, CONTEXT, STRIDE, WIDTHS, CLASSES = 128, 5, 4, (320, 160, 80), 7


class TiedLayer(torch.nn.Module):
    """One layer of the stacked denoising autoencoder."""

    def __init__(self, inputs: int, width: int, corruption: float) -> None:
        super().__init__()
        self.encoder, self.corruption = torch.nn.Linear(inputs, width), corruption
        self.bias = torch.nn.Parameter(torch.zeros(inputs))

    def loss(self, clean: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
        code = torch.tanh(self.encoder(clean * (torch.rand_like(clean) >= self.corruption)))
        rebuilt = torch.addmm(self.bias, code, self.encoder.weight)
        return torch.nn.functional.mse_loss(rebuilt, clean, reduction="sum") / len(clean)


class Perceptron(torch.nn.Module):
    """The encoder with a softmax on each frame."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = torch.nn.ModuleList(map(torch.nn.Linear, (BINS * CONTEXT, *WIDTHS), WIDTHS))
        self.output = torch.nn.Linear(WIDTHS[-1], CLASSES)

    def loss(self, windows: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        x = windows.flatten(0, 1)
        for layer in self.encoder:
            x = torch.tanh(layer(x))
        targets = labels.repeat_interleave(windows.shape[1])
        return torch.nn.functional.cross_entropy(self.output(x), targets)


class RecurrentAutoencoder(FrameClassifier):
    def __init__(self) -> None:
        super().__init__(WIDTHS[-1], WIDTHS[-1], layers=1)

    def loss(self, codes: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
        x = codes.transpose(0, 1)
        return torch.nn.functional.mse_loss(self(x), x) * x.shape[-1]


STEPS: dict[str, Any] = {
    "denoising": functools.partial(TiedLayer, BINS * CONTEXT, WIDTHS[0], 0.2),
    "mlp": Perceptron,
    "recurrent": RecurrentAutoencoder,
}


class Recogniser(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        shapes = {"floor": (BINS,), "mean": (BINS,), "transform": (BINS, BINS)}
        self.scaler = torch.nn.ParameterDict({k: torch.rand(v) for k, v in shapes.items()})
        self.encoder = torch.nn.ModuleList(map(torch.nn.Linear, (BINS * CONTEXT, *WIDTHS), WIDTHS))
        self.classifier = FrameClassifier(WIDTHS[-1], CLASSES)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        """`[clips, frames, bins]`, with no padding, to mean probabilities, `[clips, classes]`."""
        x = torch.maximum(frames, self.scaler["floor"]) - self.scaler["mean"]
        x = torch.nn.functional.pad(x @ self.scaler["transform"], (0, 0, *[CONTEXT // 2] * 2))
        x = x.unfold(1, CONTEXT, STRIDE).permute(1, 0, 3, 2).flatten(2)
        for layer in self.encoder:
            x = torch.tanh(layer(x))
        return self.classifier(x).softmax(-1).mean(0)

    def adopt(self, weights: Any) -> None:
        self.classifier.adopt(weights["classifier"])
        self.scaler.load_state_dict({k: torch.tensor(v) for k, v in weights["scaler"].items()})
        for k, layer in enumerate(self.encoder):
            own = {name: np.array(x) for name, x in weights["encoder"][f"layer_{k}"].items()}
            layer.weight.data, layer.bias.data = map(torch.tensor, (own["kernel"].T, own["bias"]))


if __name__ == "__main__":
    import soundfile

    model, (state, bank) = Recogniser(), torch.load(sys.argv[1], weights_only=True)
    model.load_state_dict(state)
    samples = torch.from_numpy(soundfile.read(sys.argv[2], dtype="float32")[0])
    with torch.inference_mode():
        window = torch.hann_window(320)
        spectrum = torch.stft(samples, 512, 160, 320, window, center=False, return_complex=True)
        print(model(10 * torch.log10(spectrum.abs().square().T @ bank + 1e-10)[None]).tolist())
