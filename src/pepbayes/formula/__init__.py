"""A formula, its expressions, and the columns that they give on a table."""
