"""The findings about a scenario's load, with a module for each. instruments/findings.py has the rules."""
