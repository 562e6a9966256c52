"""Plots. Each draws on the matplotlib axes `ax`, or on a new figure, and returns the axes."""

from pepbayes.plot.chains import convergence
from pepbayes.plot.checks import calibration, residuals
from pepbayes.plot.effects import coefficients, posterior
from pepbayes.plot.forest import forest
from pepbayes.plot.means import curve, interaction
from pepbayes.plot.models import model_map, model_size
from pepbayes.plot.power import power
from pepbayes.plot.survival import proportional_hazards, survival
from pepbayes.plot.terms import inclusion, prior_sensitivity

__all__ = [
    "calibration",
    "coefficients",
    "convergence",
    "curve",
    "forest",
    "inclusion",
    "interaction",
    "model_map",
    "model_size",
    "posterior",
    "power",
    "prior_sensitivity",
    "proportional_hazards",
    "residuals",
    "survival",
]
