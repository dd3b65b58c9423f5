"""Comparing speaker embeddings."""

import numpy as np
from numpy.typing import ArrayLike


def compute_cosine(first: ArrayLike, second: ArrayLike) -> float:
    """Return the cosine of the angle between the vectors `first` and `second`, or 0 if either is all zeros."""
    first_vector, second_vector = np.asarray(first, float), np.asarray(second, float)
    norm_product = np.linalg.norm(first_vector) * np.linalg.norm(second_vector)
    return float(first_vector @ second_vector / (norm_product + 1e-8))
