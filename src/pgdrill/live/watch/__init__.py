"""A flight recorder: look at a live server for months, and keep each incident as a run folder."""
