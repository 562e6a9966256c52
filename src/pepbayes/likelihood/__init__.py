"""Binomial and Poisson regression: evidence, searches and the posterior."""
