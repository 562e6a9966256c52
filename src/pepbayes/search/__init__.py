"""Enumerating or sampling models, and averaging over them. It knows only an `Evidence`."""
