"""The run folder: its schema, writer and reader."""
