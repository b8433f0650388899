"""Who is connected to a live server, and what each session does."""
