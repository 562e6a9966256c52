"""Evidence from maximum likelihood fits, for every family but the normal."""
