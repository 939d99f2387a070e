"""Several hosts that run one command. The first decides; alone, a host is the first."""

import json
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaffect.errors import InputError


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
    wait()  # CPU collectives connect on first use, and then wait only 30 s for a late host.


def count() -> int:
    return jax.process_count()


def index() -> int:
    return jax.process_index()


def wait() -> None:
    """Returns when every host has come here."""
    agreed(np.int32(0))


def joined(tree: Any) -> Any:
    """Every host's arrays, end to end along their first axis."""
    return multihost_utils.process_allgather(tree, tiled=True) if count() > 1 else tree


def agreed(tree: Any) -> Any:
    """The first host's arrays, on every host. All give the same shapes."""
    if count() == 1:
        return tree
    return jax.tree.map(np.array, multihost_utils.broadcast_one_to_all(tree))


def from_first(make: Callable[[], Any]) -> Any:
    """Calls `make` on the first host only. All get its JSON result, or its refusal."""
    if count() == 1:
        return make()
    try:
        outcome = {"value": make()} if index() == 0 else {}
    except (InputError, OSError) as error:
        outcome = {"error": str(error)}
    text = np.frombuffer(json.dumps(outcome).encode(), np.uint8)
    size = int(agreed(np.int32(len(text))))
    outcome = json.loads(agreed(np.resize(text, size)).tobytes())
    if "error" in outcome:
        raise InputError(outcome["error"])
    return outcome["value"]
