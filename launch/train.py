"""Score a model on held-out speakers, then train it on all the data."""

import argparse

import jaffect

from . import shared


def define(parser: argparse.ArgumentParser) -> None:
    about = "such as ser_blstm or ser_whisper; change a setting with --config.KEY=VALUE"
    parser.add_argument("--config", required=True, metavar="NAME|FILE.py", help=about)
    shared.data_flags(parser)
    parser.add_argument("--quick", action="store_true", help="a trial of about a minute")


def run(flags: argparse.Namespace) -> int:
    result = jaffect.train(
        flags.config, flags.data, flags.workdir, quick=flags.quick, overrides=flags.overrides
    )
    print(result)
    return 0
