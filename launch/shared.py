"""Flags and printing that several commands have in common."""

import argparse
import sys
from collections.abc import Iterable

_MOST_LISTED = 20


def model_flag(parser: argparse.ArgumentParser) -> None:
    about = "a work directory, its model/ folder, or the shipped emodb-whisper"
    parser.add_argument("--model", required=True, help=about)


def data_flags(parser: argparse.ArgumentParser) -> None:
    about = "a manifest (file, speaker, label) or a known corpus's folder; repeat for several"
    parser.add_argument("--data", required=True, action="append", metavar="SOURCE", help=about)
    parser.add_argument("--workdir", required=True, metavar="DIR", help="where results go")


def input_flags(parser: argparse.ArgumentParser, output: str, required: bool = True) -> None:
    parser.add_argument("--output", required=required, help=output)
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="files, folders or manifests")


def conclude(files: Iterable[str], statuses: Iterable[str], output: str | None) -> int:
    """Says what was written and which rows are bad. The exit status is 1 if any is."""
    rows = list(zip(files, statuses, strict=True))
    bad = [f"{file}: {status}" for file, status in rows if status != "ok"]
    for line in bad[:_MOST_LISTED]:
        print(line, file=sys.stderr)
    if output is not None:
        print(f"Wrote {output}: {len(rows) - len(bad)} of {len(rows)} ok")
    return 1 if bad else 0
