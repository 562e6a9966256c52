"""The fitted selection, its coefficients and predictions, and its storage."""
