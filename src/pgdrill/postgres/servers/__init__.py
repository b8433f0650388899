"""Something to observe: a throwaway cluster, or a live server."""
