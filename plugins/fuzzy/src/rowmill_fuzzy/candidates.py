"""What every scorer returns for an input text: its best candidates among the reference's names."""

from typing import Final

Candidate = tuple[int, float]
"""A name's position and its score."""
CANDIDATES: Final = 3
"""How many candidates are kept for each text."""
