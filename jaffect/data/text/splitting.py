"""Divides a text into train, validation and test, keeping speakers or conversations whole."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from jaffect.data.text.corpus import Text
from jaffect.errors import InputError

WAYS = ("auto", "speaker", "conversation", "position")
PARTS = ("train", "validation", "test")
_STRETCHES = 200


@dataclasses.dataclass(frozen=True)
class Groups:
    """What stays together in a split, and what intervals resample.

    Attributes:
      unit: `speaker`, `conversation`, or a `stretch` of neighbouring utterances.
      numbers: [utterances], each one's group.
    """

    unit: str
    numbers: np.ndarray

    def names(self, text: Text, chosen: np.ndarray) -> list[str]:
        """The speakers, conversations or stretches that the `chosen` utterances belong to."""
        if self.unit != "stretch":
            return sorted(text.utterances[self.unit].iloc[chosen].unique())
        return [text.where(i) for i in chosen[np.unique(self.numbers[chosen], True)[1]]]


def stretches(text: Text) -> Groups:
    """Runs of neighbouring utterances of about one length. None crosses the data's own split."""
    place = text.offsets[:-1] * _STRETCHES // len(text.tokens)
    changes = (np.diff(place, prepend=0) != 0) | (np.diff(text.column("split"), prepend=0) != 0)
    return Groups("stretch", np.cumsum(changes))


def _circles(speakers: np.ndarray, conversations: np.ndarray) -> np.ndarray:
    """Joins speakers who share a conversation, directly or through others."""
    others = conversations + speakers.max() + 1
    links = sparse.coo_array((np.ones(len(others)), (speakers, others)), [others.max() + 1] * 2)
    return csgraph.connected_components(links, directed=False)[1][speakers]


def grouping(text: Text, way: str = "auto", most_share: float = 1.0) -> Groups:
    """By speaker, unless conversations link speakers who say over `most_share` of the words."""
    speakers, conversations = text.column("speaker"), text.column("conversation")
    if way in ("auto", "speaker") and speakers.min() >= 0:
        joined = _circles(speakers, conversations) if conversations.min() >= 0 else speakers
        sizes = np.bincount(joined, text.utterances["words"])
        if len(sizes) >= 3 and sizes.max() <= most_share * sizes.sum():
            return Groups("speaker", joined)
        if way == "speaker" or conversations.max() < 2:
            return Groups("speaker", speakers)
    if way in ("auto", "conversation") and conversations.min() >= 0:
        return Groups("conversation", conversations)
    return stretches(text)


def _dealt(text: Text, groups: Groups, shares: Sequence[float], seed: int) -> np.ndarray:
    """[utterances]: the index of a share. Each share has at least one group."""
    names, own = np.unique(groups.numbers, return_inverse=True)
    if len(names) < len(shares):
        unit = "utterance" if groups.unit == "stretch" else groups.unit
        hint = "give more text" if groups.unit == "stretch" else "or --config.split.by=position"
        raise InputError(
            f"the data has {len(names)} {unit}(s), and needs one each to train, validate and test "
            f"on; {'' if groups.unit == 'stretch' else 'give more, '}{hint}"
        )
    order, sizes = np.arange(len(names)), np.bincount(own, text.utterances["words"])
    if groups.unit != "stretch":  # Groups that would fill both held-out parts go to the first.
        order = np.random.default_rng(seed).permutation(order)
        large = sizes[order] / sizes.sum() > 1 - shares[0] / sum(shares)
        order = order[np.argsort(~large, kind="stable")]
    reached, cuts = np.cumsum(sizes[order]), [0]
    for k, share in enumerate(np.cumsum(shares)[:-1] / sum(shares), 1):
        nearest = np.abs(reached - share * reached[-1]).argmin() + 1
        cuts.append(int(np.clip(nearest, cuts[-1] + 1, len(names) - len(shares) + k)))
    return (np.searchsorted(cuts, np.argsort(order), "right") - 1)[own]


def _given(
    text: Text, groups: Groups, shares: Sequence[float], seed: int
) -> tuple[np.ndarray, str]:
    labels = text.utterances["split"]
    parts = np.select([labels == part for part in PARTS], range(3), -1)
    if (parts < 0).any():
        i = int(parts.argmin())
        raise InputError(
            f"{text.where(i)}: its split is {labels.iloc[i]!r}, not train, validation or test; "
            "--config.split.by=speaker, conversation or position sets the data's own split aside"
        )
    if missing := [PARTS[k] for k in (0, 2) if k not in parts]:
        raise InputError(f"the data's own split has no words in its {missing[0]} part")
    description = "the data's own split"
    if 1 not in parts:
        train = np.flatnonzero(parts == 0)
        own = Groups(groups.unit, groups.numbers[train])
        parts[train] = _dealt(text.take(train), own, shares[:2], seed)
        description += ", with validation text taken from its train part"
    return parts, description


def _independence(text: Text, parts: np.ndarray) -> str:
    speakers = text.column("speaker")
    if speakers.max() < 0:
        return "it names no speakers, so their independence is unchecked"
    tested = np.unique(speakers[(parts == 2) & (speakers >= 0)])
    if shared := np.isin(tested, speakers[parts < 2]).sum():
        return (
            f"NOT speaker-independent: {shared} of {len(tested)} test speakers are also elsewhere"
        )
    return "no test speaker is in another part"


def make(
    text: Text, way: str, shares: Sequence[float], seed: int
) -> tuple[np.ndarray, Groups, str]:
    """Each utterance's index in `PARTS`; the groups; and the protocol, in words for a report."""
    groups = grouping(text, way, shares[0] / sum(shares) if way == "auto" else 1.0)
    if way == "auto" and text.column("split").max() >= 0:
        parts, description = _given(text, groups, shares, seed)
    else:
        for column in ("speaker", "conversation") if groups.unit == "stretch" else ():
            numbers = text.column(column)
            if way == column or (way == "auto" and numbers.max() >= 0):
                raise InputError(
                    f"{text.where(int(numbers.argmin()))} has no {column}; give every utterance "
                    "one, or ask for --config.split.by=position"
                )
        parts = _dealt(text, groups, shares, seed)
        unit = "position in the text" if groups.unit == "stretch" else groups.unit
        description = f"{':'.join(f'{share:g}' for share in shares)} by {unit}"
    return parts, groups, f"{description}; {_independence(text, parts)}"
