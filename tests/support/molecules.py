"""Real molecules from RDKit's own package."""

import csv
from functools import cache
from pathlib import Path

from rdkit import Chem, RDConfig
from rdkit.Chem import rdFingerprintGenerator

MORGAN = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)


@cache
def molecules(count):
    """Up to 10,000, from a screening library of the Walter and Eliza Hall Institute."""
    with Path(RDConfig.RDDataDir, "Pains", "test_data", "wehi_mols.csv").open() as file:
        return [Chem.MolFromSmiles(row[0]) for row in list(csv.reader(file))[:count]]
