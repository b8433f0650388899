"""Tables and flame graphs of profiles."""
