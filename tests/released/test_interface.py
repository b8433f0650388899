"""What was released keeps working: verbs, options and JSON keys."""

import json

from support.interface import interface
from support.programs import FIXTURES


def test_no_verb_option_or_key_has_gone():
    released, now = json.loads((FIXTURES / "interface.json").read_text()), interface()
    assert released.keys() <= now.keys()
    gone = {name: set(words.split()) - set(now[name]) for name, words in released.items()}
    assert not {name: words for name, words in gone.items() if words}
