"""Try each thing that pgdrill needs of a host, for real, on processes started for the purpose."""
