"""PEP priors for logistic and Poisson models, through imaginary data."""
