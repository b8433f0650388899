"""Charts, drawn with Matplotlib. It takes a second to load, so import these only with something to draw."""
