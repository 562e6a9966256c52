"""Plots of a fit. Each draws on the matplotlib axes `ax`, or on a new figure, and returns them."""
