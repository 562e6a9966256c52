"""The result of a variable selection: the posterior over models, and what follows from it."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace

from pepbayes.core.files import check_writable
from pepbayes.errors import DataError, OptionError
from pepbayes.linear.evidence import LinearEvidence
from pepbayes.results import storage, summary
from pepbayes.results.predictive import Predictive
from pepbayes.search.evidence import Job

_MODELS_ESTIMATED = 100


class Fit(Predictive):
    """What `pb.select` returns.

    Where a method takes `model`, that is "average" (over the whole posterior), "best", "median" or
    a list of terms, to which the kept ones and, under heredity, any parents are added.
    Coefficients are worked out when first needed.
    """

    def summary(self, terms: int | None = 50, models: int = 5) -> summary.Text:
        """The result for reading, with the most probable `terms` (all if None) and `models`."""
        return summary.of_selection(self, terms, models)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def without_rows(self) -> Fit:
        """A copy that holds no row of the data, with all that can be worked out beforehand.

        Outside linear models, with a random intercept and for wide data, it has coefficients for
        the average, the best and the median model. Of absorbed or random groups it holds the labels
        and means.
        """
        evidence = self.analysis.evidence.without_rows(
            self.model_posterior.models[:_MODELS_ESTIMATED]
        )
        single = {}
        with suppress(DataError):  # there may be no coefficients, as under BIC with separated data
            self.average()
        for model in ("best", "median") * (evidence is not self.analysis.evidence):
            with suppress(DataError):
                posterior = self._posterior(model)
                single[tuple(j for j in posterior.models[0].tolist() if j >= 0)] = posterior
        if self.analysis.design is None and not isinstance(evidence, LinearEvidence):
            single = self._within
        groups = self.analysis.groups and self.analysis.groups.without_rows(self.average().mean)
        analysis = replace(self.analysis, evidence=evidence, design=None, groups=groups)
        fit = Fit(analysis, self._settled(), self._job, self._averaged, single)
        fit.read_options = self.read_options
        return fit

    def save(self, path: str | os.PathLike[str], *, rows: bool = False) -> None:
        """Write the fit to a file that `pb.load` opens; an old one stays until the new is whole.

        By default the file holds no rows: see `without_rows`. With `rows=True` it holds them all.
        """
        check_writable(path)
        storage.check_priors(self.analysis)
        if rows and self.analysis.design is None:
            raise OptionError("This fit holds none of its rows, so it has none to save.")
        with suppress(DataError):
            self.average()
        fit = self if rows else self.without_rows()
        parts = fit.analysis, fit._settled(), fit.settings, fit._averaged
        storage.write(path, storage.Saved(*parts, {} if rows else fit._within, fit.read_options))


def load(path: str | os.PathLike[str], *, progress: bool = True) -> Fit:
    """Open a fit that `Fit.save` wrote. Nothing in the file is run as code."""
    saved = storage.read(path)
    job = Job(saved.settings, progress=progress)
    fit = Fit(saved.analysis, saved.model_posterior, job, saved.averaged, saved.single)
    fit.read_options = saved.read_options
    return fit
