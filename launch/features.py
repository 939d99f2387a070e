"""Write the features of recordings, by frame or by recording."""

import argparse

import jaffect

from . import shared


def define(parser: argparse.ArgumentParser) -> None:
    about = (
        "by frame: spectrogram, spectrogram513, logmel, mfcc, glottal, voice or whisper; "
        "by recording: functionals, IS11, IS13, ComParE, eGeMAPS or whisper_pooled"
    )
    parser.add_argument("--kind", required=True, help=about)
    shared.input_flags(parser, "an .npz, a .csv or .tsv, or a new folder")


def run(flags: argparse.Namespace) -> int:
    table = jaffect.features(flags.kind, flags.inputs, output=flags.output)
    return shared.conclude(table["file"], table["status"], flags.output)
