"""`pgdrill collect`: builds take turns under a scenario's load."""
