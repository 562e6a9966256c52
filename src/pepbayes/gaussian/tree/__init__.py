"""Enumeration at a fraction of a nanosecond a model, by walking the include/exclude tree.

`plan` orders the terms and cuts the tree into batches of like subtrees, one to a vector lane.
`walk` goes through a batch, with the algebra in `triangle`, the weights in `weights` and, when
coefficients are wanted, the way back up in `averages`. `tasks` runs the batches and merges them.
"""
