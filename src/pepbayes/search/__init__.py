"""Splitting a search into tasks and merging their results. It knows no family."""
