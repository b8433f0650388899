"""Readers of profiles, and the one model that they fill."""
