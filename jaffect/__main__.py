"""`python -m jaffect` is the `jaffect` command."""

import runpy

runpy.run_module("jaffect.launch.main", run_name="__main__")
