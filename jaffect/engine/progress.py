"""What a running stage shows: a progress bar with time left, and TensorBoard logs."""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from jaffect.engine import hosts


class Progress:
    """Reports one stage. With no `logs` folder, and on all hosts but the first, it is silent."""

    def __init__(
        self, stage: str, step: int, steps: int, members: Sequence[str], logs: Path | None
    ) -> None:
        logs = None if hosts.index() else logs
        self._stage, self._members, self._writer = stage, members, None
        self._bar = tqdm(
            desc=stage,
            initial=step,
            total=steps,
            unit="step",
            disable=logs is None,
            mininterval=0.5 if sys.stderr.isatty() or "ipykernel" in sys.modules else 15,
        )
        if logs is not None:
            # `tensorboard.summary.Writer` would import TensorFlow, and let it take the GPU.
            from tensorboard.summary.writer.record_writer import RecordWriter

            logs.mkdir(parents=True, exist_ok=True)
            self._writer = RecordWriter(open(logs / f"events.out.tfevents.{time.time_ns()}", "wb"))  # noqa: SIM115

    def trained(self, step: int, losses: np.ndarray) -> None:
        """Records the `[steps, members]` losses that end at `step`."""
        if np.isfinite(losses).any():
            mean = losses[np.isfinite(losses)].mean()
            self._bar.set_postfix_str(f"loss {mean:.4g}", refresh=False)
        self._bar.update(len(losses))
        self.log("loss", step, losses.mean(axis=0))

    def log(self, name: str, step: int, values: np.ndarray) -> None:
        if self._writer is not None:
            from tensorboard.compat.proto.event_pb2 import Event

            event = Event(wall_time=time.time(), step=step)
            for member, value in zip(self._members, values, strict=True):
                if np.isfinite(value):
                    event.summary.value.add(
                        tag=f"{self._stage}_{name}/{member}", simple_value=value
                    )
            self._writer.write(event.SerializeToString())
            self._writer.flush()

    def close(self) -> None:
        self._bar.close()
        if self._writer is not None:
            self._writer.close()
