"""`pgdrill bisect`: find the commit that made a scenario slower."""
