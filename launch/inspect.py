"""Count and check data, and show the folds that training would use."""

import argparse

import jaffect


def define(parser: argparse.ArgumentParser) -> None:
    about = "by default, the usual one for the data; change a setting with --config.KEY=VALUE"
    parser.add_argument("--config", metavar="NAME|FILE.py", help=about)
    parser.add_argument("--output", help="a .csv or .tsv with a row for each item")
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="as for train's --data")


def run(flags: argparse.Namespace) -> int:
    found = jaffect.inspect(
        flags.sources, flags.config, overrides=flags.overrides, output=flags.output
    )
    print(found)
    return 1 if found.problems else 0
