"""What sessions wait for: the commit lock, a CPU, and PostgreSQL's wait events."""
