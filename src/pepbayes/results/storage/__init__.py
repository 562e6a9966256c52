"""Saved fits: a zip archive of JSON and NumPy arrays, described in docs/saved-fits.md."""

from pepbayes.results.storage.archive import read, write
from pepbayes.results.storage.contents import FORMAT_VERSION, Saved, check_priors

__all__ = ["FORMAT_VERSION", "Saved", "check_priors", "read", "write"]
