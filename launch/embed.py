"""Write a saved model's embedding of each recording."""

import argparse

import jaffect

from . import shared


def define(parser: argparse.ArgumentParser) -> None:
    shared.model_flag(parser)
    shared.input_flags(parser, "the .npz to write")


def run(flags: argparse.Namespace) -> int:
    arrays = jaffect.load(flags.model).embed(flags.inputs, output=flags.output)
    return shared.conclude(arrays["file"], arrays["status"], flags.output)
