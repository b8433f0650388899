"""PostgreSQL itself: its builds, its running servers, its stacks, and what differs between its releases."""
