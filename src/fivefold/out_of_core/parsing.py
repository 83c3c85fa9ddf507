"""From the raw cells of a table's other rows to the arrays that are spooled, and back to rows."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.folds import INNER_PARTS
from fivefold.out_of_core.spool import Block
from fivefold.problem.sides import HELD, UNUSED, SplitRule, lots
from fivefold.runtime.pipeline import rows_of
from fivefold.tables import Layout, Schema, Table
from fivefold.tables.raw import RawTable
from fivefold.tables.rows import Column, Rows
from fivefold.targets import Targets
from fivefold.task import Task


class Spellings:
    """Numbers the cells of one category as they come, since its levels are not all known yet."""

    def __init__(self) -> None:
        self._counts, self._lock = np.zeros(0, np.int64), threading.Lock()
        self._kept = pl.Series(dtype=pl.Categorical(pl.Categories.random()))  # holds the numbers

    def __call__(self, cells: pl.Series) -> Array:
        coded = cells.alias("cell").cast(self._kept.dtype)
        with self._lock:
            numbers = coded.to_physical().drop_nulls().to_numpy()
            counts = np.bincount(numbers, minlength=len(self._counts))
            counts[: len(self._counts)] += self._counts
            self._counts = counts
        return coded.to_physical().to_numpy().astype(float)

    def counted(self) -> pl.DataFrame:
        """The `cell` and the `count` of each number, in order."""
        numbers = pl.Series(np.arange(len(self._counts), dtype=np.uint32))
        cells = numbers.cat.to(self._kept.dtype).cast(pl.String)
        return pl.DataFrame({"cell": cells, "count": self._counts})


@dataclass(frozen=True, eq=False)
class Batch:
    """Training rows, as they come back from a spool."""

    rows: Rows
    targets: Targets  # with the weights as the table has them
    part: Array  # of the inner split, by which target means are kept from a row's own target
    in_sample: Array  # each row's position in the sample, or −1
    rank: Array  # in time order: how many of the parser's `times` are earlier

    @classmethod
    def of(cls, block: Block, columns: tuple[Column, ...], codes: Mapping[int, Array]) -> "Batch":
        """`codes` give the level for each number of a spelling, by the column's position."""
        fields, values = block.fields, block.fields["values"].astype(float, copy=False)
        for j, own in codes.items():
            values[:, j] = np.append(own, np.nan)[np.nan_to_num(values[:, j], nan=-1).astype(int)]
        for k, name in enumerate(block.texts.columns):
            values[:, int(name)] = values[:, int(name)] * 0 + k * len(block) + np.arange(len(block))
        texts = np.concatenate([np.empty(0, object), *(own.to_numpy() for own in block.texts)])
        targets = Targets(fields["y"], fields.get("weight"), fields.get("offset"))
        parts = fields["part"], fields["in_sample"], fields.get("rank", np.empty(0))
        return cls(Rows(columns, values, texts), targets, *parts)


@dataclass(frozen=True, eq=False)
class Parser:
    """Keeps a random `share` of the rows that are to be trained on."""

    layout: Layout
    schema: Schema
    task: Task
    rule: SplitRule
    last_side: int  # rows of this side and of those before it are trained on
    times: Array | None  # of the sample's rows on those sides, rising
    share: float = 1.0

    def wanted(self, positions: Array) -> Array:
        if self.share >= 1:
            return np.ones(len(positions), bool)
        return lots(positions, self.rule.seed, 6) < self.share

    def block(
        self, cells: RawTable, positions: Array, spellings: Mapping[str, Callable[..., Array]]
    ) -> Block | None:
        rule, roles = self.rule, self.rule.roles
        names = list(dict.fromkeys([*self.schema.sources, *roles.names, *rule.compared]))
        table = replace(self.layout.parse(cells, names), positions=positions)
        sides, units = rule(table)
        in_sample = rule.in_sample(positions)
        # Rows of the sample that are on no side may be no data, as a row of totals is.
        wanted = (sides <= max(HELD, self.last_side)) & ((sides < UNUSED) | (in_sample < 0))
        at = np.flatnonzero(wanted)
        return self.labelled(table.take(at), sides[at], units[at], in_sample[at], spellings)

    def labelled(
        self,
        table: Table,
        sides: Array,
        units: Array,
        in_sample: Array,
        spellings: Mapping[str, Callable[..., Array]],
    ) -> Block | None:
        """Held rows are not trained on, but their levels count, as they do in the sample."""
        roles, seed = self.rule.roles, self.rule.seed
        kept, targets, _ = roles.answers(table)
        if not len(trained := np.flatnonzero(sides[kept] <= self.last_side)):
            return None
        table = table.take(kept)
        rows = rows_of(table, self.schema, roles.exposure, spellings)[0]
        order = np.random.default_rng([seed, int(table.places()[0])]).permutation(trained)
        targets, at = targets[order], kept[order]
        single = rows.values.astype(np.float32)
        exact = all(_equal(single[some], rows.values[some]) for some in (slice(9), slice(None)))
        fields = {
            "values": (single if exact else rows.values).take(order, axis=0),
            "y": self.task.coded(targets.y[:, 0], roles.target),
            "weight": targets.weight,
            "offset": targets.offset,
            "part": (lots(units[at], seed, 7) * INNER_PARTS).astype(np.int8),
            "in_sample": in_sample[at].astype(np.int32),
        }
        if self.times is not None:
            time = self.rule.times_of(table)[order]
            rank = np.searchsorted(self.times, time).clip(max=len(self.times) - 1)
            fields["rank"] = rank.astype(np.int32)
            fields["part"] = (rank * (INNER_PARTS + 1) // len(self.times)).astype(np.int8)
        texts = {str(j): pl.Series(rows.text(j)[order].tolist()) for j in rows.positions("text")}
        return Block({n: own for n, own in fields.items() if own is not None}, pl.DataFrame(texts))


def _equal(one: Array, other: Array) -> bool:
    return bool(((one == other) | (one != one)).all())
