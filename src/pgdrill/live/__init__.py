"""The half for DBAs: it observes a server that pgdrill did not start, and says what is wrong with it."""
