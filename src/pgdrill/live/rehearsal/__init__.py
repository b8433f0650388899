"""Describe a twin of a live server as a scenario, and check the twin against the server. `cli` runs it."""
