"""The notifications that a live server's sessions send and receive."""
