"""The calls and times of the functions that `--probe` names."""
