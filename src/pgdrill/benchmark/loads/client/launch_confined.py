"""Start one of a build's own clients in its confinement. A scenario calls this in the client's place.

usage: python launch_confined.py SETTINGS.json PROGRAM ARGUMENT...

The client's user may not be able to read pgbench's scripts where they are, so it is given copies.
It runs as a script, so it imports nothing from pgdrill.
"""

import json
import os
import re
import sys

_FILE_OPTION = r"-[a-zA-Z]*?f|--file?"


def _with_copies(arguments: list[str], folder: str) -> list[str]:
    words = []
    for number, word in enumerate(arguments):
        follows_option = number > 0 and re.fullmatch(_FILE_OPTION, arguments[number - 1])
        option = "" if follows_option else "-[a-zA-Z]*?f|--file?="
        match = re.fullmatch(rf"({option})(.+?)(@\d+|)", word, re.DOTALL)
        if match and os.path.isfile(match[2]):  # noqa: PTH113
            copy = f"{folder}/{number}-{match[2].rpartition('/')[2]}"
            with open(match[2], "rb") as source, open(copy, "wb") as target:  # noqa: PTH123
                os.fchmod(target.fileno(), 0o644)
                target.write(source.read())
            word = f"{match[1]}{copy}{match[3]}"
        words.append(word)
    return words


def _launch(settings_file: str, program: str, *arguments: str) -> None:
    with open(settings_file, "rb") as file:  # noqa: PTH123
        settings = json.load(file)
    # pgdrill removes its caller's PG variables, so the remaining ones are the scenario's own.
    libpq = {name: value for name, value in os.environ.items() if re.match("PG(?!DRILL)", name)}
    words = [*settings["launcher"], program, *_with_copies(list(arguments), settings["copies"])]
    os.chdir(settings["home"])
    os.execve(words[0], words, settings["environment"] | libpq)


if __name__ == "__main__":
    _launch(*sys.argv[1:])
