"""Score a model on held-out speakers, then train it on all the data."""

import argparse

import jaffect

from . import shared


def define(parser: argparse.ArgumentParser) -> None:
    about = "such as ser_blstm or ser_whisper; change a setting with --config.KEY=VALUE"
    parser.add_argument("--config", required=True, metavar="NAME|FILE.py", help=about)
    shared.data_flags(parser)
    parser.add_argument("--quick", action="store_true", help="a trial of about a minute")
    hosts = parser.add_argument_group("several hosts, which all run the same command")
    hosts.add_argument("--coordinator", metavar="ADDRESS:PORT", help="of the first host")
    hosts.add_argument("--hosts", type=int, metavar="N", help="how many there are")
    hosts.add_argument("--host", type=int, metavar="I", help="this one's number, from 0")
    hosts.add_argument("--cluster", metavar="NAME", help="such as slurm: supplies those three")


def run(flags: argparse.Namespace) -> int:
    if flags.cluster or (flags.coordinator, flags.hosts, flags.host) != (None,) * 3:
        jaffect.join_hosts(flags.coordinator, flags.hosts, flags.host, cluster=flags.cluster)
    result = jaffect.train(
        flags.config, flags.data, flags.workdir, quick=flags.quick, overrides=flags.overrides
    )
    print(result)
    return 0
