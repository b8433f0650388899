"""Something for a server to do: a scenario's script and verbs, pgbench, and the C client."""
