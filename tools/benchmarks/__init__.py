"""jaffect beside its peers. Every module here that has `CASES` is found by `tools/benchmark`."""
