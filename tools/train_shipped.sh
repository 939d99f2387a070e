#!/usr/bin/env bash
# Trains the shipped emodb-whisper head again. $1 is EmoDB's folder.
set -euo pipefail
root="$(dirname "$0")/.."
shipped="$root/jaffect/shipped/emodb-whisper"
run="$(mktemp -d)"
trap 'rm -rf "$run"' EXIT
"$root/.venv/bin/jaffect" train --config=ser_whisper --data="${1:?give the EmoDB folder}" --workdir="$run"
mkdir -p "$shipped"
rm -rf "$shipped/weights"
cp -R "$run/model/." "$shipped"
: >"$shipped/weights/commit_success.txt" # Orbax writes the temporary path there.
echo "Updated $shipped; bring the figures in its README.md up to date."
