"""The bill: what one NOTIFY costs, put together from the counts of the other instruments."""
