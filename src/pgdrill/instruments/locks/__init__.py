"""Who takes which LWLock, and for how long."""
