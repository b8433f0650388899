"""pprof's profile.proto: its messages and a writer. Its reader is with the other readers."""
