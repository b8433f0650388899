"""Each module has a function of its own name, which is the verb. It imports what is slow to load only when it runs."""
