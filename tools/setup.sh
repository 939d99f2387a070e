#!/usr/bin/env bash
# Installs jaffect into .venv, with the extras named in $1 (such as "test" or "cuda12").
set -euo pipefail
cd "$(dirname "$0")/.."
extras="${1:-}"
[ -x .venv/bin/pip ] || "${PYTHON:-python3}" -m venv .venv
stamp=".venv/installed-$({ cat setup.cfg; echo "$extras $PWD"; } | cksum | cut -d' ' -f1)"
if [ ! -e "$stamp" ]; then
  echo "Installing jaffect into .venv; the first time takes a few minutes." >&2
  .venv/bin/python -m pip install --quiet --editable ".${extras:+[$extras]}"
  touch "$stamp"
fi
