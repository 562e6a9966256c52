"""Data with too many columns to factorise: chains run on small sets of them, drawn afresh."""
