"""Apply a saved model to recordings, text or pictures."""

import argparse
import inspect

import jaffect

from . import shared

_OPTIONS = ("window", "subject_mean", "crops")


def define(parser: argparse.ArgumentParser) -> None:
    shared.model_flag(parser)
    shared.input_flags(parser, "the table to write: .csv or .tsv; else it is printed", False)
    parser.add_argument("--window", type=float, metavar="SECONDS", help="speech: write a timeline")
    about = "faces: subtract the mean face of each video or folder; or not even a named subject's"
    parser.add_argument("--subject-mean", action=argparse.BooleanOptionalAction, help=about)
    about = "faces: the pictures are crops already"
    parser.add_argument("--crops", action="store_true", default=None, help=about)


def run(flags: argparse.Namespace) -> int:
    model = jaffect.load(flags.model)
    options = {name: value for name in _OPTIONS if (value := getattr(flags, name)) is not None}
    takes = inspect.signature(model.predict).parameters
    for name in options if "output" in takes else ():  # A model that cannot predict says so itself.
        if name not in takes:
            raise jaffect.InputError(f"this model takes no --{name.replace('_', '-')}")
    table = model.predict(flags.inputs, output=flags.output, **options)
    if flags.output is None:
        whole = dict.fromkeys(table.select_dtypes("Int64"), "string")
        shown = table.astype(whole).fillna(dict.fromkeys(whole, ""))
        print(shown.to_string(index=False, na_rep="", float_format="{:.3f}".format))
    return shared.conclude(table["file"], table["status"], flags.output)
