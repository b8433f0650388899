"""Processes, paths and messages: what every other layer needs of the host."""
