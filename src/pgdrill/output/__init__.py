"""Tables, SVGs, charts and the HTML report. Nothing here computes a result."""
