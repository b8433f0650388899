"""Provide servers, load them, and capture from them into a run folder."""
