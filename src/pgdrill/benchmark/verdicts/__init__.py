"""Decide whether a build is better than its baseline, and whether a run has measured enough to say."""
