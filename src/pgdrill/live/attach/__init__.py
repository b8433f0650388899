"""Watch somebody else's server, as a guest: read-only SQL, and tracing only of what is proved to be that server."""
