"""Errors that the user can mend. Launchers print them without a traceback."""

from collections.abc import Sequence


class InputError(ValueError):
    """Wrong usage or unusable data. The message names the cause and the way out."""


class BadRecording(InputError):
    """One recording cannot be used. The message is its `status` in output tables."""


def refuse_rows(problems: Sequence[str]) -> None:
    """Raises one error that lists every problem, if there is any."""
    if problems:
        count = "1 row" if len(problems) == 1 else f"{len(problems)} rows"
        raise InputError("\n  ".join([f"{count} cannot be used:", *problems]))
