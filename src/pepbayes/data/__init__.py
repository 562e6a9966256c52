"""Files to a table, and a table and a formula to a checked design."""

from pepbayes.data.build import build_design
from pepbayes.data.design import Design, Family
from pepbayes.data.encoder import Encoder, NewRows
from pepbayes.data.files.reader import read_table
from pepbayes.data.files.settings import ReadOptions
from pepbayes.data.formula import formula_columns
from pepbayes.data.nested import nested_design

__all__ = [
    "Design",
    "Encoder",
    "Family",
    "NewRows",
    "ReadOptions",
    "build_design",
    "formula_columns",
    "nested_design",
    "read_table",
]
