"""What programs and scenarios can rely on, read from the code as it is.

To hold a new release's additions too: `PYTHONPATH=tests python -m support.interface >tests/fixtures/interface.json`.
"""

import json
import re

import typer

from pgdrill.cli.app import VERB_NAMES, load_verb
from pgdrill.system.paths import SCENARIOS
from support.programs import FIXTURES, pgdrill

COLLECT, ATTACH = (FIXTURES / "runs" / f"format-1-{kind}" for kind in ("collect", "attach"))
READERS = {
    "summary of collect": ["summary", COLLECT],
    "summary of attach": ["summary", ATTACH],
    "summary --table overview": ["summary", COLLECT, "--table", "overview"],
    "summary --table quality": ["summary", COLLECT, "--table", "quality"],
    "compare": ["compare", COLLECT],
    "top": ["top", COLLECT],
    "tree": ["tree", COLLECT],
    "diff": ["diff", COLLECT],
}


def options():
    by_verb = {}
    for name in VERB_NAMES:
        app = typer.Typer()
        app.command()(load_verb(name))
        params = typer.main.get_command(app).params
        by_verb[f"pgdrill {name}"] = sorted(word for param in params for word in param.opts if word.startswith("-"))
    return by_verb


def key_paths(value, path=""):
    """Return the path of every key in a JSON value, except keys that are data, such as the names of syscalls."""
    paths = set()
    if isinstance(value, list):
        for item in value:
            paths |= key_paths(item, f"{path}[]")
    elif isinstance(value, dict) and not path.endswith((".syscalls", ".not_measured")):
        for key, item in value.items():
            paths |= {f"{path}.{key}", *key_paths(item, f"{path}.{key}")}
    return paths


def interface():
    answers = {name: json.loads(pgdrill(*words, "--format", "json").stdout) for name, words in READERS.items()}
    return {
        **options(),
        **{f"keys of {name}": sorted(key_paths(answer)) for name, answer in answers.items()},
        "scenarios": sorted(path.stem for path in SCENARIOS.glob("*.sh")),
        "scenario verbs": sorted(re.findall(r"^([a-z]+)\(\)", (SCENARIOS / "lib" / "verbs.sh").read_text(), re.M)),
    }


if __name__ == "__main__":
    print(json.dumps({name: " ".join(words) for name, words in interface().items()}, indent=1))
