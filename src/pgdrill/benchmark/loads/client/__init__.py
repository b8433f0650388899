"""The C program that holds listeners and plays ping-pong, and the code that compiles and drives it."""
