"""The machine: what it is, and what its CPUs, memory and disk do beside the server."""
