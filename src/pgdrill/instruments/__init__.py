"""Each folder here measures one thing. It holds the recorders, the readings, the derived figures and the tables."""
