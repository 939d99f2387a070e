"""Write the glottal flow, its derivative, each cycle's measures and a picture."""

import argparse

import jaffect

from . import shared


def define(parser: argparse.ArgumentParser) -> None:
    about = "the default is qcp, or dictionary with --model"
    parser.add_argument("--method", choices=("iaif", "qcp", "dictionary"), help=about)
    parser.add_argument("--model", help="a glottal_dictionary work directory, or its model/ folder")
    about = "1, or -1 if the recordings are upside down; by default it is detected"
    parser.add_argument("--polarity", type=int, choices=(1, -1), help=about)
    about = "leave out the pictures, which take most of the time"
    parser.add_argument("--no-pictures", action="store_false", dest="pictures", help=about)
    shared.input_flags(parser, "a new folder")


def run(flags: argparse.Namespace) -> int:
    table = jaffect.inverse_filter(
        flags.inputs,
        flags.output,
        method=flags.method,
        model=flags.model,
        polarity=flags.polarity,
        pictures=flags.pictures,
    )
    return shared.conclude(table["file"], table["status"], flags.output)
