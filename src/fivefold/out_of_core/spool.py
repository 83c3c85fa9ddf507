"""A spool: a temporary file of parsed rows, which are read back in random batches."""

import tempfile
import threading
from dataclasses import dataclass

import numpy as np
import polars as pl

from fivefold.arrays import Array


@dataclass(frozen=True, eq=False)
class RowBlock:
    """Parsed rows in random order. Each of their arrays, and each column of `texts`, has
    one entry for each row."""

    feature_target_and_fold_arrays: dict[str, Array]
    texts: pl.DataFrame

    def __len__(self) -> int:
        return len(self.feature_target_and_fold_arrays["y"])


class Spool:
    """Blocks of parsed rows in an anonymous temporary file. Text columns stay in memory.

    Batch k of n is the k-th of n slices of every block, so each batch is a random sample of all the
    rows, however the table was sorted.
    """

    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        # For each block: its offset in the file, row count, record type and text columns.
        self._block_metadata: list[tuple[int, int, np.dtype, pl.DataFrame]] = []

    def __len__(self) -> int:
        return sum(rows for _, rows, *_ in self._block_metadata)

    def append(self, block: RowBlock) -> None:
        kind = np.dtype(
            [
                (name, array.dtype, array.shape[1:])
                for name, array in block.feature_target_and_fold_arrays.items()
            ]
        )
        records = np.empty(len(block), kind)
        for name, array in block.feature_target_and_fold_arrays.items():
            records[name] = array
        self._block_metadata.append((self._file.tell(), len(block), kind, block.texts))
        self._file.write(records.view(np.uint8).data)

    def _block_row_ranges_for_batch(self, batch: int, batches: int) -> list[tuple[int, int]]:
        """Returns the range of rows that each block gives to this batch. Each block is cut at a
        different offset, so that short blocks do not all skip the same batch."""
        return [
            ((rows * batch + k % batches) // batches, (rows * (batch + 1) + k % batches) // batches)
            for k, (_, rows, *_) in enumerate(self._block_metadata)
        ]

    def batch_size(self, batch: int, batches: int) -> int:
        return sum(last - first for first, last in self._block_row_ranges_for_batch(batch, batches))

    def read_batch(self, batch: int, batches: int) -> RowBlock:
        parts, texts = [], []
        for (start, _, kind, block_texts), (first, last) in zip(
            self._block_metadata, self._block_row_ranges_for_batch(batch, batches), strict=True
        ):
            with self._lock:
                self._file.seek(start + first * kind.itemsize)
                parts.append(np.frombuffer(self._file.read((last - first) * kind.itemsize), kind))
            texts += [block_texts[first:last]] if block_texts.width else []
        fields = {name: np.concatenate([part[name] for part in parts]) for name in kind.names or ()}
        return RowBlock(fields, pl.concat(texts) if texts else pl.DataFrame())

    def close(self) -> None:
        self._file.close()
