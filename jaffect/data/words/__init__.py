"""Word-aligned speech: utterances, their words, and non-verbal features of each word."""

from jaffect.data.words.speech import KINDS, Speech, is_aligned, prompt, read

__all__ = ["KINDS", "Speech", "is_aligned", "prompt", "read"]
