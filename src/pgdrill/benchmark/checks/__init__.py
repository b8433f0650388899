"""Check that a build is correct, which matters before its speed does."""
