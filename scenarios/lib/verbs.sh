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

# standby [--sync]: give the server a streaming standby. With --sync, commits that write wait for it.
standby() {
    _pgdrill_ask standby "$@"
}

# disk [--flush TIME] [--flushes N]: make the server's WAL flushes take TIME, or allow only N of them a second.
disk() {
    _pgdrill_ask disk "$@"
}

# listeners COUNT [OPTION]...: returns once every LISTEN is acknowledged. libpq's variables apply, as they do to psql.
listeners() {
    _pgdrill_ask listeners --host="${PGHOST-}:${PGPORT-}" --database="${PGDATABASE:-postgres}" --user="${PGUSER-}" \
        --options="${PGOPTIONS-}" "$@"
}

# measure [--at NAME=VALUE]... [--of POINTS] [--untraced] COMMAND...: run COMMAND each time that pgdrill replies "run".
# The .words file then holds more PGOPTIONS, and after them the command, with -t or -T and pgbench's logging added.
measure() {
    local _pgdrill_status _pgdrill_words
    _pgdrill_ask measure "$@"
    while [[ ${_pgdrill_reply[0]} == run ]]; do
        _pgdrill_status=0
        mapfile -d '' _pgdrill_words <"$PGDRILL_OUTPUT.words"
        PGOPTIONS="${PGOPTIONS-} ${_pgdrill_words[0]}" "${_pgdrill_words[@]:1}" >"$PGDRILL_OUTPUT" 2>&1 || _pgdrill_status=$?
        _pgdrill_ask ran "$_pgdrill_status"
    done
}

# pingpong: a command for `measure`. Two connections notify each other in turn.
pingpong() {
    "$PGDRILL_CLIENT" pingpong "$@"
}
