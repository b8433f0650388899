"""The engine that records a window of a server, and the tracer processes that it runs."""
