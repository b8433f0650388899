"""A flight recorder: sample a live server for months, and keep each incident as a run folder."""
