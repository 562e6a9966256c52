"""When a Bayes factor can be trusted: consistency theory and exact study planning."""

from pepbayes.theory.chances import (
    break_even_effect,
    critical_rss_ratio,
    detectable_effect,
    log_bf_quantile,
    misleading_evidence,
    null_power,
    power,
)
from pepbayes.theory.limits import null_limit_quantile, rate, rate_root
from pepbayes.theory.planning import Outcomes, Plan, plan
from pepbayes.theory.properties import log_information_limit, log_volume_multiplier
from pepbayes.theory.published import (
    beta1,
    beta2,
    eps1,
    eps2,
    log_bf_fixed_dimension,
    log_bf_growing_dimension,
)
from pepbayes.theory.rows_needed import sample_size
from pepbayes.theory.rss_ratio import distance, rss_ratio_cdf, rss_ratio_limit, rss_ratio_quantile
from pepbayes.theory.verdicts import Verdict, consistency, consistency_table

__all__ = [
    "Outcomes",
    "Plan",
    "Verdict",
    "beta1",
    "beta2",
    "break_even_effect",
    "consistency",
    "consistency_table",
    "critical_rss_ratio",
    "detectable_effect",
    "distance",
    "eps1",
    "eps2",
    "log_bf_fixed_dimension",
    "log_bf_growing_dimension",
    "log_bf_quantile",
    "log_information_limit",
    "log_volume_multiplier",
    "misleading_evidence",
    "null_limit_quantile",
    "null_power",
    "plan",
    "power",
    "rate",
    "rate_root",
    "rss_ratio_cdf",
    "rss_ratio_limit",
    "rss_ratio_quantile",
    "sample_size",
]
