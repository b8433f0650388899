"""What a run holds about one scenario on one build, and the figures that follow directly from it."""
