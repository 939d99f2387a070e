"""Sample sentences from a language model, one a line."""

import argparse

import jaffect

_OPTIONS = ("affect", "strength", "count", "temperature", "seed", "max_words", "speech")


def define(parser: argparse.ArgumentParser) -> None:
    about = "the work directory of lstm_lm, affect_lm or speech_lm, or its model/ folder"
    parser.add_argument("--model", required=True, help=about)
    parser.add_argument("--prompt", default="", metavar="TEXT", help="how every sentence begins")
    about = "positive, negative, anger, sad, anxiety or neutral (the default)"
    parser.add_argument("--affect", metavar="NAME", help=about)
    about = "0 is the plain LSTM, and 3 is strong; by default, as in training"
    parser.add_argument("--strength", type=float, metavar="BETA", help=about)
    parser.add_argument("--count", type=int, metavar="N", help="how many sentences (10)")
    parser.add_argument("--temperature", type=float, help="lower is safer and duller (1)")
    parser.add_argument("--seed", type=int, metavar="N", help="of the random choices (0)")
    about = "the most words added to the prompt (40)"
    parser.add_argument("--max_words", "--max-words", type=int, metavar="N", help=about)
    about = "a spoken prompt for speech_lm: a recording with its word times beside it"
    parser.add_argument("--speech", metavar="FILE", help=about)
    about = "use the affect term just as it was learnt, with no top-up of weak categories"
    parser.add_argument("--learnt_only", "--learnt-only", action="store_true", help=about)


def run(flags: argparse.Namespace) -> int:
    model = jaffect.load(flags.model)
    if not hasattr(model, "generate"):
        raise jaffect.InputError(f"{flags.model} is not a language model, so it cannot generate")
    given = {name: value for name in _OPTIONS if (value := getattr(flags, name)) is not None}
    print("\n".join(model.generate(flags.prompt, learnt_only=flags.learnt_only, **given)))
    return 0
