"""Poincare vectors of many dimensions, drawn in a disk."""

import numpy as np

EDGE = 1 - 1e-6


def project(vectors: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """(n, d) points of the ball as (n, 2) points of the disk, in the plane where `sample` is most spread out.

    This is tangent PCA: the logarithmic map at the origin flattens the ball, the two principal axes are kept, and the
    exponential map bends them back. Items that are close in the ball stay close; the reverse need not hold.
    """
    tangents = _flatten(sample)
    centre = tangents.mean(axis=0)
    axes = np.linalg.eigh((tangents - centre).T @ (tangents - centre)).eigenvectors[:, :-3:-1]
    # An axis has no direction of its own. This choice keeps the picture from flipping as the model moves.
    axes *= np.where(np.power((tangents - centre) @ axes, 3).sum(axis=0) < 0, -1, 1)
    flat = (_flatten(vectors) - centre) @ axes
    lengths = _lengths(flat)
    return flat * np.tanh(lengths) / lengths


def _flatten(points: np.ndarray) -> np.ndarray:
    radii = _lengths(points)
    return points * np.arctanh(np.minimum(radii, EDGE)) / radii


def _lengths(rows: np.ndarray) -> np.ndarray:
    return np.maximum(np.linalg.norm(rows.astype(np.float64), axis=1, keepdims=True), 1e-12)
