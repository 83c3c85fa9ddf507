"""Encodes free text as embeddings from a pretrained encoder."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from threading import Lock

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.threads import blocks, parallel_map
from fivefold.runtime.encoding import Origin
from fivefold.runtime.pretrained import PretrainedEncoder
from fivefold.storage import stored
from fivefold.tables.rows import Rows

_TOKENS_AT_ONCE = 512
_RECENT = 20_000  # the cache holds this many texts more than the largest single request


class _Vectors:
    """A loaded text encoder with a cache of embeddings. The encoder is never trained, so all folds
    and members can share a text's embedding."""

    def __init__(self, encoder: PretrainedEncoder) -> None:
        self._tokens, self._vectors = encoder.opened()
        self._known: dict[str, Array] = {}
        self._capacity, self._lock = _RECENT, Lock()

    def __call__(self, texts: Sequence[str]) -> Array:
        with self._lock:
            found = {text: self._known.get(text) for text in texts}
        new = self._encoded([text for text, vector in found.items() if vector is None])
        with self._lock:
            self._capacity = max(self._capacity, len(found) + _RECENT)
            self._known |= new
            for oldest in list(islice(self._known, max(0, len(self._known) - self._capacity))):
                del self._known[oldest]
        return np.array([new.get(text, found[text]) for text in texts], np.float32)

    def _encoded(self, texts: list[str]) -> dict[str, Array]:
        """Returns each text's embedding. Texts with equally many tokens are batched together, so
        that no padding is needed."""
        by_length = defaultdict(list)
        for text in texts:
            tokens = self._tokens(text.encode(errors="replace").decode())
            by_length[len(tokens)].append((text, tokens))
        batches = [
            dict(alike[part])
            for length, alike in by_length.items()
            for part in blocks(len(alike), max(1, _TOKENS_AT_ONCE // length))
        ]

        def encode(batch: dict[str, list[int]]) -> list[tuple[str, Array]]:
            return list(zip(batch, self._vectors(np.array([*batch.values()])), strict=True))

        return dict(pair for pairs in parallel_map(encode, batches) for pair in pairs)


vectors_by = lru_cache(maxsize=2)(_Vectors)


@stored("VectorColumns", "position encoder mean directions")
@dataclass(frozen=True, eq=False)
class VectorColumns:
    """Encodes one text column as principal components of its embeddings: (embedding − mean) @
    directions."""

    position: int
    encoder: PretrainedEncoder
    mean: Array
    directions: Array

    def __call__(self, rows: Rows) -> Array:
        vectors = vectors_by(self.encoder)(rows.text(self.position).tolist())
        return (vectors - self.mean) @ self.directions

    def origins(self) -> list[Origin]:
        return [Origin((self.position,))] * self.directions.shape[1]
