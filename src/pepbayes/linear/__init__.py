"""Normal linear models: evidence, compiled searches and the posterior."""
