"""Which verdicts of a selection would change under a prior that asks less of each column."""

from __future__ import annotations

import pandas as pd

from pepbayes.errors import listing
from pepbayes.families.base import Family
from pepbayes.priors import GPrior, HyperG, Prior


def other_prior(prior: Prior) -> Prior:
    """`hyper-g` lets the data choose a small g. A fit that has it is compared with g = n."""
    return GPrior() if prior == HyperG() else HyperG()


def table(own: pd.Series, other: pd.Series, errors: tuple[pd.Series, pd.Series]) -> pd.DataFrame:
    """Laid out as `compare_priors` has it. Each series is named for its prior."""
    found = pd.concat([own, other], axis=1)
    found["verdict_changes"] = (own > 0.5) != (other > 0.5)
    by_prior = {own.name: errors[0].to_dict(), other.name: errors[1].to_dict()}
    found.attrs = {"errors": by_prior, "notes": []}
    return found


def sentence(found: pd.DataFrame | None, family: Family) -> str:
    """For the summary and the report."""
    if found is None:
        return (
            "How much rests on the prior was not checked, since that takes another search: see "
            "prior_sensitivity() or `pepbayes compare`."
        )
    own, other = found.columns[:2]
    form = "" if family.least_squares else " in large-sample form"
    lead = f"Under the prior {other!r}{form}, which as a rule charges "
    lead += f"{'less' if other == 'hyper-g' else 'more'} for each column,"
    changed, moves = found[found["verdict_changes"]], []
    if changed.empty:
        return f"{lead} the median model is the same."
    for verb, enters in (("gains", True), ("loses", False)):
        rows = changed[(changed[other] > 0.5) == enters].sort_values(other, ascending=not enters)
        names = [f"{term} ({row[own]:.2f} to {row[other]:.2f})" for term, row in rows.iterrows()]
        moves += [f"{verb} {listing(names)}"] if names else []
    return f"{lead} the median model {'; and it '.join(moves)}. Those verdicts rest on the prior."
