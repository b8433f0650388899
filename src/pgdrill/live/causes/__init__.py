"""Who is behind a symptom on a live server. Several findings share these."""
