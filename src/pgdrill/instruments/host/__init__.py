"""The machine: what it is, and how much of its CPU time other programs take."""
