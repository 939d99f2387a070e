"""Learning emotion from voice, face and words."""

import argparse
import atexit
import gc
import importlib
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from absl import app
from absl.flags import argparse_flags

import jaffect

from . import inspect, train

_OVERRIDE = "--config."


def _take_overrides(words: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Sets `--config.KEY=VALUE` and `--config.KEY VALUE` apart. `--config.KEY` alone is true."""
    rest, overrides, waiting = [], {}, ""
    for word in words:
        if word.startswith(_OVERRIDE):
            key, equals, value = word.removeprefix(_OVERRIDE).partition("=")
            overrides[key], waiting = (value, "") if equals else ("true", key)
        elif waiting and not word.startswith("--"):
            overrides[waiting], waiting = word, ""
        else:
            rest.append(word)
            waiting = ""
    return rest, overrides


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse_flags.ArgumentParser(prog="jaffect", description=__doc__)
    parser.add_argument("--version", action="version", version=f"jaffect {jaffect.__version__}")
    commands = parser.add_subparsers(
        required=True, metavar="COMMAND", parser_class=argparse.ArgumentParser
    )
    for name in sorted(file.stem for file in Path(__file__).parent.glob("[!_]*.py")):
        module = importlib.import_module(f"{__package__}.{name}")
        if not hasattr(module, "define"):
            continue
        about = module.__doc__
        command = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        module.define(command)
        command.set_defaults(run=module.run)
    words, overrides = _take_overrides(argv[1:])
    flags = parser.parse_args(words or ["--help"], argparse.Namespace(overrides=overrides))
    if overrides and flags.run not in (train.run, inspect.run):
        parser.error(f"only `train` and `inspect` take {_OVERRIDE}KEY=VALUE")
    return flags


def _run(flags: argparse.Namespace) -> int:
    logging.getLogger().setLevel(logging.WARNING)  # absl's default lets orbax and JAX chatter.
    log = logging.getLogger("jaffect")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    try:
        return flags.run(flags)
    except (jaffect.InputError, OSError) as error:
        print(f"jaffect: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("jaffect: interrupted; a training run resumes with the same command", file=sys.stderr)
        return 130


def main() -> None:
    # Importing and tracing make millions of lasting objects, which the collector keeps sifting.
    # Its first pass waits longest, so that a short command ends before it.
    gc.set_threshold(1_000_000)
    gc.callbacks.append(lambda *_: gc.set_threshold(200_000))
    atexit.register(gc.freeze)
    app.run(_run, flags_parser=_parse)


if __name__ == "__main__":
    main()
