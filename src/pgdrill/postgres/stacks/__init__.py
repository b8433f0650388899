"""What the stacks of a PostgreSQL server mean."""
