"""Watch a live server with read-only SQL, and trace only what is proved to be that server."""
