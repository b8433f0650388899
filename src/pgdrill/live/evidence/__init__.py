"""What an attach or a watch saw of a live server."""
