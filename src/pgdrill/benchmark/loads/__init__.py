"""Put load on a server: a scenario's script and verbs, pgbench, and the C client."""
