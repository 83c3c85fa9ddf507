"""Encodes free text as embeddings from a pretrained encoder."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from threading import Lock

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.threads import block_slices, parallel_map
from fivefold.runtime.encoding import FeatureOrigin
from fivefold.runtime.pretrained_encoder import PretrainedEncoder
from fivefold.storage import stored
from fivefold.tables.rows import Rows

_TOKENS_PER_BATCH = 512
# the cache holds this many texts more than the largest single request
_SPARE_CACHE_CAPACITY = 20_000


class _CachingEmbedder:
    """A loaded text encoder with a cache of embeddings. The encoder is never trained, so all folds
    and members can share a text's embedding."""

    def __init__(self, encoder: PretrainedEncoder) -> None:
        self._tokenise, self._embed_tokens = encoder.load_tokenizer_and_embedder()
        self._cache: dict[str, Array] = {}
        self._cache_capacity, self._lock = _SPARE_CACHE_CAPACITY, Lock()

    def __call__(self, texts: Sequence[str]) -> Array:
        with self._lock:
            cached = {text: self._cache.get(text) for text in texts}
        new = self._embed_texts([text for text, vector in cached.items() if vector is None])
        with self._lock:
            self._cache_capacity = max(self._cache_capacity, len(cached) + _SPARE_CACHE_CAPACITY)
            self._cache |= new
            for oldest in list(
                islice(self._cache, max(0, len(self._cache) - self._cache_capacity))
            ):
                del self._cache[oldest]
        return np.array([new.get(text, cached[text]) for text in texts], np.float32)

    def _embed_texts(self, texts: list[str]) -> dict[str, Array]:
        """Returns each text's embedding. Texts with equally many tokens are batched together, so
        that no padding is needed."""
        by_length = defaultdict(list)
        for text in texts:
            tokens = self._tokenise(text.encode(errors="replace").decode())
            by_length[len(tokens)].append((text, tokens))
        batches = [
            dict(same_length[part])
            for length, same_length in by_length.items()
            for part in block_slices(len(same_length), max(1, _TOKENS_PER_BATCH // length))
        ]

        def encode(batch: dict[str, list[int]]) -> list[tuple[str, Array]]:
            return list(zip(batch, self._embed_tokens(np.array([*batch.values()])), strict=True))

        return dict(pair for pairs in parallel_map(encode, batches) for pair in pairs)


cached_embedder = lru_cache(maxsize=2)(_CachingEmbedder)


@stored("VectorColumns", "position encoder mean directions")
@dataclass(frozen=True, eq=False)
class EmbeddingColumns:
    """Encodes one text column as principal components of its embeddings: (embedding − mean) @
    directions."""

    position: int
    encoder: PretrainedEncoder
    mean: Array
    directions: Array

    def __call__(self, rows: Rows) -> Array:
        vectors = cached_embedder(self.encoder)(rows.text_column(self.position).tolist())
        return (vectors - self.mean) @ self.directions

    def feature_origins(self) -> list[FeatureOrigin]:
        return [FeatureOrigin((self.position,))] * self.directions.shape[1]
