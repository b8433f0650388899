"""The signals that the server's processes send each other."""
