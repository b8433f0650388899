"""The half for PostgreSQL hackers: it loads throwaway servers of several builds, and says which build is better."""
