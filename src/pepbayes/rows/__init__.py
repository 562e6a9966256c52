"""Rows that are grouped, unruly or incomplete. Each device hands `linear` its statistics."""
