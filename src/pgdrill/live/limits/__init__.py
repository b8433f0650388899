"""What limits a live server: what slows the commit lock's holder, and how far the load is from its ceiling."""
