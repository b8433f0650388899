"""report.html: a whole run in one file that works offline. Python builds its data, and the scripts draw it."""
