"""The profile model, its readers, and the naming of addresses."""
