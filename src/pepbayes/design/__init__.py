"""A table and a formula to a checked design."""

from pepbayes.design.build import build_design
from pepbayes.design.design import Design
from pepbayes.design.encoder import Encoder, NewRows
from pepbayes.design.nested import nested_design

__all__ = [
    "Design",
    "Encoder",
    "NewRows",
    "build_design",
    "nested_design",
]
