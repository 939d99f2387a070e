"""Score a saved model on labelled data that it has not seen."""

import argparse

import jaffect

from . import shared


def define(parser: argparse.ArgumentParser) -> None:
    shared.model_flag(parser)
    shared.data_flags(parser)


def run(flags: argparse.Namespace) -> int:
    print(jaffect.evaluate(flags.model, flags.data, flags.workdir))
    return 0
