"""Studies over a range of one parameter: throughput sweeps, and ping-pong latency as idle listeners grow."""
