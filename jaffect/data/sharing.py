"""Shares the extraction of features among hosts. They need no disk in common."""

import io
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from jaffect.engine import hosts

# A row's index, its status, and its features.
Found = tuple[int, str, list[np.ndarray]]

_ROWS_IN_A_MESSAGE, _BYTES_IN_A_MESSAGE = 32, 1 << 24


def over_hosts(rows: int, extract: Callable[[range], Iterator[Found]]) -> Iterator[Found]:
    """Has each host `extract` some of the rows. All get every result, in one order."""
    own = extract(range(hosts.index(), rows, hosts.count()))
    if hosts.count() == 1:
        yield from own
        return
    while True:
        message = io.BytesIO()
        for i, status, pieces in itertools.islice(own, _ROWS_IN_A_MESSAGE):
            for array in ([i, len(pieces)], status, *pieces):
                np.save(message, np.asarray(array))
            if message.tell() > _BYTES_IN_A_MESSAGE:
                break
        if not (joined := b"".join(hosts.exchanged(message.getvalue()))):
            return
        stream = io.BytesIO(joined)
        while stream.tell() < len(joined):
            (i, count), status = np.load(stream).tolist(), np.load(stream).item()
            yield i, status, [np.load(stream) for _ in range(count)]
