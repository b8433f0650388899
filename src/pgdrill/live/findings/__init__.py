"""The findings about a live server, with a module for each. instruments/findings.py has the rules."""
