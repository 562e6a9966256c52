"""Simulated genotypes and spectra."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

BLOCK = 50


def genotypes(rows: int, columns: int, random: np.random.Generator) -> NDArray[np.int8]:
    """Counts 0, 1, 2 in blocks. A haplotype copies its left neighbour, or at times is redrawn."""
    x = np.zeros((rows, columns), np.int8)
    for start in range(0, columns, 100 * BLOCK):
        own = x[:, start : start + 100 * BLOCK]
        blocks = own.shape[1] // BLOCK
        frequency, redrawn = random.uniform(0.1, 0.5, blocks), random.uniform(0.01, 0.1, blocks)
        alleles = random.random((2, rows, blocks)) < frequency
        for place in range(BLOCK):
            u = random.random(alleles.shape, np.float32)
            alleles = np.where(u < redrawn, u < redrawn * frequency, alleles)
            own[:, place::BLOCK] = alleles.sum(axis=0)
    return x


def trait(
    x: NDArray[np.int8], effects: int, random: np.random.Generator, binary: bool = False
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """A response on which some columns have standardised effects near 0.25, and those columns."""
    causal = np.sort(random.choice(x.shape[1], effects, replace=False))
    z = x[:, causal] - x[:, causal].mean(axis=0)
    eta = z / z.std(axis=0) @ (random.choice([-1, 1], effects) * random.uniform(0.2, 0.3, effects))
    if binary:  # twice the slope carries about the same information
        return 1.0 * (random.random(len(x)) < expit(2 * eta)), causal
    return eta + random.standard_normal(len(x)), causal


def spectra(random: np.random.Generator, rows: int = 150, columns: int = 100) -> pd.DataFrame:
    """Twelve broad bands, a baseline and a little noise. y is the amount of the first band."""
    centres, widths = random.uniform(0, 1, (12, 1)), random.uniform(0.08, 0.25, (12, 1))
    amounts = random.lognormal(0, 0.3, (rows, 12))
    x = amounts @ np.exp(-(((np.linspace(0, 1, columns) - centres) / widths) ** 2) / 2)
    x += random.normal(0, 0.5, (rows, 1)) + 0.002 * random.normal(size=x.shape)
    return pd.DataFrame(x).add_prefix("x").assign(y=amounts[:, 0] + 0.03 * random.normal(size=rows))
