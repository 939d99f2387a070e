#!/usr/bin/env bash
# Sets everything up, then runs the tests. Arguments go to pytest; -m "" adds the slow tests.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/setup.sh test
exec .venv/bin/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile -m "not slow" "$@"
