"""What the sessions of a live server did over a whole run."""
