"""Recover the stacks of a flame graph that flamegraph.pl, inferno or pgdrill drew."""
