#!/usr/bin/env bash
# Sets everything up, then runs `jaffect demo`.
set -euo pipefail
root="$(dirname "$0")/.."
"$root/tools/setup.sh"
exec "$root/.venv/bin/jaffect" demo "$@"
