"""Ways to look at one profile: a selection of it, its call tree, and its functions by cost."""
