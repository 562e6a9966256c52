"""When a Bayes factor can be trusted: consistency theory and exact study planning."""

from pepbayes.theory.chances import detectable_effect, power

__all__ = ["detectable_effect", "power"]
