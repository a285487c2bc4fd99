"""Titles through a pretrained sentence encoder."""

import numpy as np

from sidecart.models.network.items import TEXT_WIDTH


class TitleReader:
    def __init__(self, name: str, device: str) -> None:
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError as error:
            raise ValueError("the `titles` setting needs the extra: pip install 'sidecart[titles]'") from error
        self._encoder = SentenceTransformer(name, device=device)

    def read(self, titles: list[str]) -> np.ndarray:
        """(n, TEXT_WIDTH)"""
        distinct, places = np.unique(np.array(titles, object), return_inverse=True)
        vectors = self._encoder.encode(distinct.tolist(), batch_size=128, show_progress_bar=False)
        return project(vectors * (distinct != "")[:, None])[places]


def project(vectors: np.ndarray) -> np.ndarray:
    """Directions in TEXT_WIDTH dimensions. A fixed random projection keeps distances, and keeps a catalogue small."""
    directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    return directions @ np.random.RandomState(0).standard_normal((vectors.shape[1], TEXT_WIDTH)) / 2
