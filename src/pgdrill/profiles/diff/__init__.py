"""Compare two profiles, and tell real changes from noise."""
