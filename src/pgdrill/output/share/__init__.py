"""`pgdrill share`: a mail about a run, and an attachment from which others can repeat it."""
