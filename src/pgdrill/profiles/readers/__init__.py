"""Readers for each format of profile."""
