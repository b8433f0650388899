"""Each module here has a Typer `app` with some verbs, and imports what they need only when they run."""
