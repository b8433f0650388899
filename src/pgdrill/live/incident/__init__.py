"""What a watch recorded when a finding began: the incident's own time, and the minute before it."""
