"""Train on synthetic speech, with no download, in about a minute."""

import argparse

import jaffect


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workdir", default="jaffect-demo", metavar="DIR", help="where results go")


def run(flags: argparse.Namespace) -> int:
    print("Training on synthetic speech from the built-in synthesiser.", flush=True)
    print(jaffect.demo(flags.workdir))
    print("\nFor your own data, list file, speaker and label in a table and run:")
    print("  jaffect train --config=ser_blstm --data=corpus.csv --workdir=run")
    return 0
