"""System calls, context switches and the listeners' wake-ups."""
