"""The model of a profile, its readers and its views. Nothing here depends on the program that was profiled."""
