# shellcheck shell=bash
# The verbs that a scenario calls. pgdrill sources this file, then the scenario; docs/scenarios.md is the reference.
# A request is a count of words and then the words, each ended by NUL. A reply is one line.
set -eo pipefail

_pgdrill_ask() {
    printf '%s\0' "$#" "$@" >&"$PGDRILL_SOCKET"
    read -r -a _pgdrill_reply <&"$PGDRILL_SOCKET"
}

# param NAME DEFAULT[,DEFAULT...]: print a parameter's value. Several values make a sweep.
param() {
    printf '%s\n' "${!1-$2}"
}

# setting NAME=VALUE...: server settings that the scenario needs. The user's --set wins.
setting() {
    _pgdrill_ask setting "$@"
}

# listeners COUNT [--channel NAME] [--drain DURATION] [--check-order]: returns once every LISTEN is acknowledged.
listeners() {
    _pgdrill_ask listeners "$@"
}

# measure [--at NAME=VALUE]... [--of POINTS] [--untraced] COMMAND...: run COMMAND once for each slice that pgdrill
# grants, with -t or -T added.
measure() {
    local _pgdrill_status
    _pgdrill_ask measure "$@"
    shift "${_pgdrill_reply[0]}"
    _pgdrill_ask ready
    while [[ ${_pgdrill_reply[0]} == run ]]; do
        _pgdrill_status=0
        PGOPTIONS="${PGOPTIONS-} ${_pgdrill_reply[*]:3}" "$@" "${_pgdrill_reply[@]:1:2}" \
            >"$PGDRILL_OUTPUT" 2>&1 || _pgdrill_status=$?
        _pgdrill_ask ran "$_pgdrill_status"
    done
}

# pingpong: a command for `measure`. Two connections notify each other in turn.
pingpong() {
    "$PGDRILL_CLIENT" pingpong "$@"
}
