"""Enumeration at a few nanoseconds a model, by walking the include/exclude tree.

`plan` orders the terms and cuts the tree into batches of like subtrees, one to a vector lane.
`walk` goes through a batch, with its `state`, the algebra in `triangle` and `tail`, the Bayes
factors in `weights` and `leaves`, and the moments of coefficients in `averages`. `enumeration` and
`summary` run the batches, as `tasks`, and merge what they sum.
"""
