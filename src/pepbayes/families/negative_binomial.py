"""Counts with the variance mu + alpha mu^2, however slight the evidence for alpha.

This is the Poisson family's own law under a dispersion. That family takes one only where the
counts clearly show it.
"""

from pepbayes.families.poisson import Poisson


class NegativeBinomial(Poisson):
    name, title = "negative-binomial", "Negative binomial"
    assumptions = (
        "independent counts with the variance mu + alpha mu^2, and a log rate that is linear in "
        "the columns"
    )
    canonical, always_dispersed = False, True
