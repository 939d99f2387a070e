"""Several hosts that run one command. The first decides; alone, a host is the first."""

import contextlib
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaffect.errors import InputError

_LEAST_BYTES = 1 << 14


def join(coordinator: str | None, hosts: int | None, host: int | None, cluster: str | None) -> None:
    """Waits for the other hosts; see `jaffect.join_hosts`."""
    if not cluster and (hosts is None or host is None or ":" not in (coordinator or "")):
        raise InputError("give a coordinator as ADDRESS:PORT, hosts and host; or else a cluster")
    local = (coordinator or "").startswith(("localhost:", "127.", "[::1]:"))
    try:
        jax.distributed.initialize(
            coordinator,
            hosts,
            host,
            cluster_detection_method=cluster or "deactivate",
            coordinator_bind_address=coordinator if local else None,
        )
    except (ValueError, KeyError, RuntimeError) as error:
        raise InputError(f"the hosts could not be joined: {error}") from error
    # CPU collectives connect on first use, and then wait only 30 s for a late host.
    agreed(np.int32(0))


def count() -> int:
    return jax.process_count()


def index() -> int:
    return jax.process_index()


def joined(tree: Any) -> Any:
    """Every host's arrays, end to end along their first axis."""
    return multihost_utils.process_allgather(tree, tiled=True) if count() > 1 else tree


def agreed(tree: Any) -> Any:
    """The first host's arrays, on every host. All give the same shapes."""
    if count() == 1:
        return tree
    return jax.tree.map(np.array, multihost_utils.broadcast_one_to_all(tree))


def exchanged(message: bytes) -> list[bytes]:
    """Every host's message, in the hosts' order."""
    sizes = joined(np.array([len(message)], np.int32)).tolist()
    room = 1 << max(max(sizes), _LEAST_BYTES).bit_length()  # Each size is compiled for.
    padded = joined(np.frombuffer(message.ljust(room), np.uint8)[None])
    return [own[:size].tobytes() for own, size in zip(padded, sizes, strict=True)]


def from_first(make: Callable[[], Any]) -> Any:
    """Calls `make` on the first host only. All get its JSON result, or its refusal."""
    if count() == 1:
        return make()
    try:
        outcome = {"value": make()} if index() == 0 else {}
    except (InputError, OSError) as error:
        outcome = {"error": str(error)}
    outcome = json.loads(exchanged(json.dumps(outcome).encode())[0])
    if "error" in outcome:
        raise InputError(outcome["error"])
    return outcome["value"]


def common(folder: Path) -> Path | None:
    """The first host's `folder`, if every other host sees it too."""
    with contextlib.ExitStack() as held:

        def mark() -> str:
            folder.mkdir(parents=True, exist_ok=True)
            return held.enter_context(tempfile.NamedTemporaryFile(dir=folder.resolve())).name

        marker = Path(from_first(mark))
        return marker.parent if joined(np.array([os.path.exists(marker)])).all() else None
