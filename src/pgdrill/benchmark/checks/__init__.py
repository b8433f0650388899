"""Whether a build is correct, which comes before whether it is fast."""
