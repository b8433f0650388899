"""Where the server spends its time, on a CPU and asleep."""
