"""Apply a saved model to recordings."""

import argparse

import jaffect

from . import shared


def define(parser: argparse.ArgumentParser) -> None:
    shared.model_flag(parser)
    shared.input_flags(parser, "the table to write: .csv or .tsv; else it is printed", False)
    parser.add_argument("--window", type=float, metavar="SECONDS", help="write a timeline")


def run(flags: argparse.Namespace) -> int:
    model = jaffect.load(flags.model)
    table = model.predict(flags.inputs, window=flags.window, output=flags.output)
    if flags.output is None:
        print(table.to_string(index=False, na_rep="", float_format="{:.3f}".format))
    return shared.conclude(table["file"], table["status"], flags.output)
