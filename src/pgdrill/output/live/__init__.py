"""The tables that only a live server has."""
