"""Find the function at an address, and the address of a function."""
