"""From PostgreSQL source to a patched, compiled, cached install."""
