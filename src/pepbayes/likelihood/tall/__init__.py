"""Many rows: the log-likelihood is nearly quadratic, so one pass over them serves every model."""
