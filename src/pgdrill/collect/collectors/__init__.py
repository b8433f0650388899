"""One module a collector. Each records one thing from a running server, over a window that `passes.capture` sets."""
