"""Set runs side by side, with paired intervals for their differences."""

import argparse

import jaffect


def define(parser: argparse.ArgumentParser) -> None:
    about = "work directories of train or evaluate; the first is the baseline"
    parser.add_argument("runs", nargs="+", metavar="RUN", help=about)
    parser.add_argument("--format", choices=("text", "csv", "latex"), help="text by default")
    parser.add_argument("--output", help="a .txt, .csv or .tex to write; else the table is printed")


def run(flags: argparse.Namespace) -> int:
    comparison = jaffect.compare(flags.runs)
    if flags.output is None:
        print(comparison.render(flags.format or "text"), end="")
    else:
        comparison.save(flags.output, flags.format)
        print(f"Wrote {flags.output}")
    return 0
