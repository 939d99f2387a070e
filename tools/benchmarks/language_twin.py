"""Affect-LM and Speech-LM in PyTorch. tests/test_lm_model.py shows that they compute the same."""

import sys
from typing import Any

import numpy as np
import torch
from torch.nn import functional

END, UNKNOWN, STATES = 0, 1, 32  # Not imported, or the script below would pay for JAX.


class AffectLM(torch.nn.Module):
    """Equation 6.3 as it is written; or, with `table`, with jaffect's table of 32 states.

    Attributes:
      state: the LSTM's, which `loss` carries from one window to the next.
    """

    def __init__(
        self,
        categories: np.ndarray,
        rows: int,
        precision: str,
        table: bool,
        term: bool = True,
        size: int = 200,
        hidden: int = 100,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.table, self.term, self.half_products = table, term, precision == "bfloat16"
        self.embedding = torch.nn.Embedding(len(categories), size)
        torch.nn.init.uniform_(self.embedding.weight, -0.1, 0.1)
        self.lstm, self.drop = (
            torch.nn.LSTM(size, size, 2, dropout=dropout),
            torch.nn.Dropout(dropout),
        )
        self.bias = torch.nn.Parameter(torch.zeros(len(categories)))
        self.g = torch.nn.Sequential(
            torch.nn.Linear(5, hidden), torch.nn.Sigmoid(), torch.nn.Linear(hidden, size)
        )
        self.own = torch.nn.Parameter(torch.zeros(len(categories), size))
        self.shared = torch.nn.Parameter(torch.zeros(5, size))
        vectors = (torch.arange(STATES)[:, None] >> torch.arange(5) & 1).float()
        self.register_buffer("vectors", vectors)
        self.register_buffer("members", vectors[torch.tensor(categories).long()])
        self.register_buffer("state", torch.zeros(2, 2, rows, size))

    def _products(self) -> Any:
        return torch.autocast(self.bias.device.type, torch.bfloat16, self.half_products, False)

    def energies(self) -> torch.Tensor:
        """[words, 32]."""
        g = (self.g(self.vectors) - self.g(self.vectors[0])).T
        return self.own @ g + self.members @ (self.shared @ g)

    def loss(self, words: torch.Tensor, cue: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """The mean cross-entropy of `[steps, rows]` targets, at a strength of one."""
        with self._products():
            f, state = self.lstm(self.drop(self.embedding(words)), tuple(self.state.clone()))
            f, weights = self.drop(f), self.embedding.weight
            if self.term and self.table:
                f = torch.cat([f, functional.one_hot(cue, STATES).to(f.dtype)], -1)
                weights = torch.cat([weights, self.energies()], 1)
            logits = functional.linear(f, weights, self.bias)
            if self.term and not self.table:
                g = self.g(self.vectors[cue]) - self.g(self.vectors[0])
                logits = logits + functional.linear(g, self.own + self.members @ self.shared)
            self.state.copy_(torch.stack(state).detach())
            return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    @torch.inference_mode()
    def generate(
        self, prompt: list[int], affect: int, strength: float, count: int, longest: int, rows: int
    ) -> torch.Tensor:
        """`[count, longest]` words. The term is worked out once, and finished rows are dropped.

        With `table`, words are drawn by a search in cumulative sums, and not by `multinomial`.
        """
        device, dtype = self.bias.device, torch.bfloat16 if self.half_products else torch.float32
        offsets = self.bias + strength * self.energies()[:, affect]
        offsets[UNKNOWN] = -1e4
        offsets, output = offsets.to(dtype), self.embedding.weight.to(dtype)
        written = torch.full((count, longest), END, device=device)
        with torch.autocast(device.type, torch.bfloat16, self.half_products):
            start, primed = self.lstm(
                self.embedding(torch.tensor([END, *prompt]).to(device))[:, None]
            )
            for alive in torch.arange(count, device=device).split(rows):
                f = start[-1].expand(len(alive), -1)
                state = tuple(part.expand(-1, len(alive), -1).contiguous() for part in primed)
                for position in range(longest):
                    logits = functional.linear(f, output, offsets)
                    if not position:
                        logits[:, END] = -1e4
                    odds = logits.softmax(1, dtype=torch.float32)
                    if self.table:
                        sums = odds.cumsum_(1)
                        chance = torch.rand(len(alive), 1, device=device) * sums[:, -1:]
                        words = torch.searchsorted(sums, chance)[:, 0]
                    else:
                        words = torch.multinomial(odds, 1)[:, 0]
                    written[alive, position] = words
                    going = (words != END).nonzero()[:, 0]
                    if not len(going):
                        break
                    alive, state = alive[going], tuple(part[:, going] for part in state)
                    f, state = self.lstm(self.embedding(words[going])[None], state)
                    f = f[0]
        return written.cpu()

    def adopt(self, params: Any) -> None:
        """Takes the weights of a `jaffect.models.language.LanguageModel`."""
        term, state = params["affect"], self._verbal(params)
        state |= {"own": term["embedding"], "shared": term["shared"]}
        for k, name in ((0, "inner"), (2, "outer")):
            state |= {f"g.{k}.weight": term[name]["kernel"].T, f"g.{k}.bias": term[name]["bias"]}
        self._load(state)

    def _verbal(self, params: Any) -> dict[str, Any]:
        state = {"embedding.weight": params["embedding"], "bias": params["bias"]}
        return state | _lstm_state("lstm", params["verbal"])

    def _load(self, state: dict[str, Any]) -> None:
        tensors = {name: torch.tensor(np.array(value)) for name, value in state.items()}
        self.load_state_dict(self.state_dict() | tensors)


class SpeechLM(AffectLM):
    """Equation 6.4 in float32, with both terms in one product."""

    def __init__(self, words: int, rows: int, features: int, cells: int, **shape: Any) -> None:
        super().__init__(np.zeros(words, int), rows, "float32", table=True, **shape)
        self.speech = torch.nn.LSTM(features, cells)
        self.spoken = torch.nn.Parameter(torch.zeros(words, cells))
        self.register_buffer("heard", torch.zeros(2, 1, rows, cells))

    def loss(self, words: torch.Tensor, cue: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        f, state = self.lstm(self.drop(self.embedding(words)), tuple(self.state.clone()))
        g, heard = self.speech(cue, tuple(self.heard.clone()))
        self.state.copy_(torch.stack(state).detach())
        self.heard.copy_(torch.stack(heard).detach())
        weights = torch.cat([self.embedding.weight, self.spoken], 1)
        logits = functional.linear(torch.cat([self.drop(f), g], -1), weights, self.bias)
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    def adopt(self, params: Any) -> None:
        own = {"spoken": params["speech_embedding"]} | _lstm_state("speech", params["speech"])
        self._load(self._verbal(params) | own)


def _lstm_state(name: str, layers: Any) -> dict[str, Any]:
    state: dict[str, Any] = {}
    for k in range(len(layers)):
        kernel, bias = (layers[f"layer_{k}"][part] for part in ("kernel", "bias"))
        inputs = len(kernel) - len(bias) // 4
        state |= {f"{name}.weight_ih_l{k}": kernel[:inputs].T, f"{name}.bias_ih_l{k}": bias}
        state |= {f"{name}.weight_hh_l{k}": kernel[inputs:].T, f"{name}.bias_hh_l{k}": 0 * bias}
    return state


if __name__ == "__main__":
    saved, vocabulary = torch.load(sys.argv[1], weights_only=True)
    model = AffectLM(np.zeros(len(vocabulary), int), 1, "float32", table=True).eval()
    model.load_state_dict(saved)
    for row in model.generate([5, 6, 7], 6, 3.0, 10, 40, 10).tolist():
        print(*(vocabulary[i] for i in row if i != END))
