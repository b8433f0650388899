"""The tables that only a benchmark has."""
