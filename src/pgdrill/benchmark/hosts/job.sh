#!/bin/bash
# On a host: `run FOLDER` installs pgdrill and runs the job there, and `stop FOLDER` ends it.
# `run` exits 0 if the job is finished, and 3 if results/ holds only a part of it. A lost connection hangs up its
# terminal, which ends pgdrill as Ctrl-C would.
set -euo pipefail
[[ $1 == run || -d $2 ]] || exit 0
cd "$2"
job=$PWD

exec 9>>lock
if ! flock --nonblock 9; then
    kill -TERM -- "-$(<group)" || true
    flock --timeout 120 9
fi
[[ $1 == run ]] || exit 0
read -r _ _ _ _ group _ </proc/$$/stat
echo "$group" >group

rm -rf code files results
tar --no-same-owner -xf job.tar
mapfile -d '' arguments <arguments

new_enough() { "$1" -I -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }
find_python() { for python in /usr/bin/python3 python3 python3.{14,13,12,11}; do new_enough "$python" && return; done; }

venv=$(dirname "$job")/venv-$(sha256sum <requirements.txt | cut -c 1-12)
(
    flock 8
    [[ ! -e $venv/ready ]] || exit 0
    if ! find_python && [[ -e may-install ]]; then
        apt-get update -qq || true
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends --no-remove python3-venv || true
    fi
    find_python || { echo "Python 3.11 or newer, with its venv module, is missing: install python3-venv"; exit 1; }
    "$python" -I -m venv --clear "$venv"
    "$venv/bin/python" -I -m pip install --quiet --no-compile --requirement requirements.txt
    touch "$venv/ready"
) 8>>../install.lock </dev/null

arguments+=(--out "$job/run")
if [[ -e run/manifest.json ]]; then arguments+=(--resume); else rm -rf run; fi
(cd "files/$(<start)" && PYTHONPATH=$job/code exec "$venv/bin/python" -P -m pgdrill collect "${arguments[@]}") \
    </dev/null >/dev/null 2>host.log || true
mkdir -p run
"$venv/bin/python" -I -m zipfile --create results.zip host.log run
mkdir results
split --bytes=16M --numeric-suffixes --suffix-length=6 results.zip results/piece.
rm results.zip
touch results/the-end
grep -qs '^  "complete": true' run/manifest.json || exit 3
