"""Run a Bash scenario against one server, and account for each slice of its load."""
