"""What the commands that read profiles share: their options, their inputs and their output."""
