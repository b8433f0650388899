#!/bin/bash
# Set up what is missing, then profile the scenarios: sudo ./collect.sh [--yes] [SCENARIO...]
# This is `pgdrill collect`; --help lists its options.
exec "$(dirname "$(readlink -f "$0")")/analyze" collect "$@"
