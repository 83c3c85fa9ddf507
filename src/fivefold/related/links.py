"""Finds the key columns that link the tables: from the user's `links`, from a database's foreign
keys, or by guessing from names and values."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, permutations, product
from typing import NamedTuple

import numpy as np
import polars as pl

from fivefold.checks.entities import named_as_key
from fivefold.errors import InputError, unknown
from fivefold.related.keys import found_in
from fivefold.related.loaded import MAIN, Loaded
from fivefold.tables.names import find, listed, match, named_as_quantity, plain, words
from fivefold.tables.private import named_as_person

# The ranks of links by their evidence, from the most reliable to the least.
GIVEN, DECLARED, NAMED, BY_TEXT, BY_VALUES, SHARED, SAME_NAME, SAME_ROWS = range(8, 0, -1)
_KEY_WORD = r"(?:id|key|no|nr|num|number|code|ref|uuid|pk|fk)"
_SOME = 0.02  # share of keys that must match, if the names agree
_MOST = 0.8  # share that must match, if the names do not agree
_LIKELY = 0.5
_SURE = 0.9  # needed by a guess that has a plausible rival
_CLEARLY = 0.1
_FEWEST_KEYS = 20  # to link two non-unique columns by their values alone
_GLANCE = 1000


class Side(NamedTuple):
    table: str
    column: str

    def __str__(self) -> str:
        return f"{self.table}.{self.column}" if self.table else self.column


@dataclass(frozen=True)
class Link:
    """Two columns that hold the same keys. If either has unique keys, the link is a foreign key
    from `child` to `parent`."""

    child: Side
    parent: Side
    rank: int
    score: float = 1.0

    def __str__(self) -> str:
        return f"{self.child} = {self.parent}"

    @property
    def tables(self) -> frozenset[str]:
        return frozenset((self.child.table, self.parent.table))

    def sides(self, near: str) -> tuple[Side, Side]:
        """Returns the link's column in the table `near`, and then its column in the other table."""
        return (self.child, self.parent) if self.child.table == near else (self.parent, self.child)


def split_name(name: object, tables: Iterable[str]) -> tuple[str, str]:
    """Splits a name such as orders.total into its related table and its column. A name with no such
    prefix belongs to `MAIN_TABLE`."""
    text, tables = str(name), list(tables)
    for cut in reversed([found.start() for found in re.finditer(r"\.", text)]):
        if table := match([text[:cut]], tables).get(text[:cut]):
            return table, text[cut + 1 :]
    return MAIN, text


def split_target(target: object, tables: Iterable[str]) -> tuple[str, str | None]:
    """Splits a target's name into its related table and its column. The column is None if the
    target is just a table's name."""
    table, rest = split_name(f"{target}.", tables)
    return table, rest[:-1] if rest else None


def depths(links: Iterable[Link]) -> dict[str, int]:
    """Returns, for each table connected to the main table, how many links away from it that table
    is."""
    found, links = {MAIN: 0}, list(links)
    while reached := sorted(
        t for k in links if k.tables & found.keys() for t in k.tables - {*found}
    ):
        found |= dict.fromkeys(reached, max(found.values()) + 1)
    return found


class Linker:
    """Finds the links between tables. `excluded` are columns that cannot be keys, such as the
    target. `main_names` are the names that the main table may go by."""

    def __init__(
        self, tables: Mapping[str, Loaded], aside: Iterable[Side], main_names: Sequence[str]
    ) -> None:
        self.tables, self.main_names, aside = tables, main_names, set(aside)
        self.keys = {
            name: [
                s for c in table.frame if (s := Side(name, c.name)) not in aside and _may_be_key(c)
            ]
            for name, table in tables.items()
        }
        self.unique = {s for s in chain(*self.keys.values()) if tables[s.table].is_unique(s.column)}
        self.unmatched: list[Link] = []  # the names agree, but the keys do not

    def links(
        self, given: Mapping[str, str], declared: Iterable[tuple[str, str, str, str]]
    ) -> list[Link]:
        """Returns the user's links, followed by the declared and guessed ones.

        No link is guessed between two tables that the user linked, nor as a shortcut from the main
        table to a table that the user linked elsewhere.
        """
        said = [self._given(one, other) for one, other in given.items()]
        placed = {link.child.table or link.parent.table for link in said}
        found = [*self._declared(declared), *self._references()]
        found += self._to_the_main_key([*said, *found])
        found += self._shared({side for k in [*said, *found] for side in (k.child, k.parent)})
        placed &= depths(said).keys() | {t for k in said if MAIN not in k.tables for t in k.tables}
        found = [k for k in found if not any(k.tables == one.tables for one in said)]
        found = [k for k in found if not (MAIN in k.tables and k.tables & placed)]
        links = said + self._best_of_each_pair(found)
        while more := self._last_resort(depths(links)):
            links += more
        return links

    def matched(self, side: Side, other: Side) -> float:
        """Returns the share of the rows of `side` whose key also occurs in `other`."""
        return self.tables[side.table].share_in(side.column, self._distinct(other))

    def why_unlinked(self, table: str) -> str:
        for link in self.unmatched:
            if table in link.tables:
                return self._mismatch(link)
        return (
            f"No link was found between {table!r} and the other tables: none of its columns "
            f"({listed(self.tables[table].frame.columns)}) holds their keys. Name the "
            f"linking columns, as links={{'{table}.COLUMN': 'COLUMN'}} (--link)."
        )

    def _mismatch(self, link: Link) -> str:
        one, other = (
            listed(self._distinct(side)[:2]) or "none" for side in (link.child, link.parent)
        )
        return (
            f"The keys of {link.child} do not match those of {link.parent}: the first has {one}, "
            f"and the second has {other}. Write the keys the same way in both, or give other links."
        )

    def _distinct(self, side: Side) -> pl.Series:
        return self.tables[side.table].distinct(side.column)

    def overlap(self, link: Link) -> float:
        """Returns the share of rows whose key matches across the link, in the better direction."""
        if any(self.tables[name].partial for name in link.tables) and link.rank >= NAMED:
            return 1.0  # only the first rows were read, and those may have no key in common
        return max(self.matched(link.child, link.parent), self.matched(link.parent, link.child))

    def _given(self, *names: str) -> Link:
        sides = []
        for name in names:
            table, column = split_name(name, self.tables.keys() - {MAIN})
            own = self.tables[table].frame.columns
            if table == MAIN and "." in column and not match([column], own):
                table, column = split_name(name, self.main_names)
                if table == MAIN:
                    raise unknown("related table", column.split(".")[0], list(self.tables)[1:])
                table = MAIN
            try:
                sides.append(Side(table, find(column, own)))
            except InputError as error:
                raise InputError(f"links names {name!r}. {error}") from None
        if (link := Link(sides[0], sides[1], GIVEN)).child.table == link.parent.table:
            raise InputError(
                f"The link {link} is within one table. Write each side as table.column."
            )
        if not self.overlap(link):
            raise InputError(self._mismatch(link))
        return link

    def _declared(self, keys: Iterable[tuple[str, str, str, str]]) -> Iterator[Link]:
        def side(table: str, column: str) -> Side | None:
            table = match([table], self.tables).get(
                table, MAIN if table in self.main_names else "?"
            )
            own = self.tables[table].frame.columns if table in self.tables else []
            return Side(table, name) if (name := match([column], own).get(column)) else None

        for key in keys:
            child, parent = side(*key[:2]), side(*key[2:])
            if child and parent and child.table != parent.table:
                yield Link(child, parent, DECLARED)

    def _pairs(self, one: str, other: str) -> Iterable[tuple[Side, Side]]:
        return product(self.keys[one], self.keys[other])

    def _references(self) -> Iterator[Link]:
        """Yields links to columns of unique keys, from columns with a matching name or matching
        text values."""
        for child, parent in (p for two in permutations(self.tables, 2) for p in self._pairs(*two)):
            if parent not in self.unique:
                continue
            texts = all(self._is_text(side) for side in (child, parent))
            if self._refers(child, parent) and (texts or _keyed(child) or not _same(child, parent)):
                if self.overlap(link := Link(child, parent, NAMED)) >= (
                    _SOME if _keyed(child) else 0.5
                ):
                    yield link
                elif _keyed(child):
                    self.unmatched.append(link)
            elif texts and len(self._distinct(child)) > 1 and self.matched(child, parent) >= _MOST:
                yield Link(child, parent, BY_TEXT)

    def _to_the_main_key(self, known: list[Link]) -> Iterator[Link]:
        """Guesses links to the main table's key by matching values, if no link found so far uses
        that key. Only columns that are named like a key or a person are tried."""
        taken = {side for link in known for side in (link.child, link.parent)}
        own = [side for side in self.keys[MAIN] if side in self.unique and _keyed(side)]
        for table in () if taken.intersection(own) else list(self.tables)[1:]:
            named = (s for s in self.keys[table] if _keyed(s) or named_as_person(s.column))
            free = [s for s in named if s not in taken and s not in self.unique]
            free = [s for s in free if not any(_same(s, one) for one in self.keys[MAIN])]
            pairs = (pair for pair in product(free, own) if len({*map(self._is_text, pair)}) == 1)
            yield from self._likeliest([Link(*p, BY_VALUES, self._by_values(*p)) for p in pairs])

    def _likeliest(self, guesses: list[Link]) -> list[Link]:
        """Returns the best link guessed from values, or none. Raises an error if a rival is close.

        Against a plausible rival, the best link needs both a clear lead and a very high score. A
        column named after a person is a rival even if its values cover only part of the keys.
        """
        if not guesses or (best := max(guesses, key=lambda link: link.score)).score < _LIKELY:
            return []
        for link in (link for link in guesses if link is not best):
            close = link.score >= _LIKELY and (
                link.score > best.score - _CLEARLY or best.score < _SURE
            )
            person = named_as_person(link.child.column) and not named_as_person(best.child.column)
            if close or (person and link.score > 0):
                raise equally_likely([best, link])
        return [best]

    def _shared(self, keys: set[Side]) -> Iterator[Link]:
        """Yields links between non-unique columns of the same name, if that name looks like a key's
        or both columns are keys of other links."""
        for one, other in permutations(self.tables, 2):
            if one < other:  # each pair once
                continue
            for child, parent in self._pairs(one, other):
                keyed = named_as_key(child.column) and _coded(child)
                if (
                    _same(child, parent)
                    and not _generic(child)
                    and (keyed or {child, parent} <= keys)
                ):
                    if self.overlap(link := Link(child, parent, SHARED)) >= _SOME:
                        yield link
                    elif keyed:
                        self.unmatched.append(link)

    def _best_of_each_pair(self, links: list[Link]) -> list[Link]:
        """Keeps the most reliable links for each pair of tables. A pair may keep several links in
        different roles, as a flight has an origin airport and a destination airport."""
        kept: list[Link] = []
        for link in sorted(links, key=lambda link: -link.rank):
            rivals = [one for one in kept if one.tables == link.tables]
            if not any({link.child, link.parent} == {one.child, one.parent} for one in rivals):
                for one in rivals:
                    if one.child == link.child and one.rank == link.rank > SHARED:
                        raise equally_likely([one, link])
                if all(one.parent == link.parent or one.rank == SHARED for one in rivals):
                    kept.append(link)
        return kept

    def _last_resort(self, placed: Mapping[str, int]) -> list[Link]:
        """Guesses, from weaker evidence, links from one unlinked table to the linked table that is
        nearest to the main table."""
        ranks = SAME_NAME, BY_VALUES, SAME_ROWS
        for rank, depth, table in product(ranks, sorted({*placed.values()}), self.tables):
            nearest = (name for name in placed if placed[name] == depth and table not in placed)
            pairs = (pair for near in nearest for pair in self._pairs(table, near))
            guesses = [Link(*pair, rank, self._likeness(*pair, rank)) for pair in pairs]
            likely = [link for link in guesses if link.score >= _LIKELY]
            if found := likely if rank == SAME_NAME else self._likeliest(guesses):
                return found
        return []

    def _likeness(self, side: Side, near: Side, rank: int) -> float:
        """Scores from 0 to 1 the evidence of type `rank` for a link between a column of an unlinked
        table and the column `near` of a linked table."""
        amounts = named_as_quantity(side.column) or named_as_quantity(near.column)
        if amounts or self._is_text(side) != self._is_text(near) or len(self._distinct(side)) < 2:
            return 0.0
        if {side, near} <= self.unique and (_generic(side) or _generic(near)):
            # A table's own `id` is no foreign key, unless both tables describe the same rows.
            if not _generic(side):
                return self.matched(side, near) * (rank == SAME_ROWS and _keyed(side))
            share = min(self.matched(side, near), self.matched(near, side))
            return share * (rank == SAME_ROWS and _same(side, near) and share >= _MOST)
        if rank == SAME_NAME:
            keyed = self._is_text(side) or _keyed(side) or bool({side, near} & self.unique)
            alike = keyed and _same(side, near) and not _generic(side)
            return self.overlap(Link(side, near, rank)) if alike else 0.0
        turned = side in self.unique and near not in self.unique
        return (
            self._by_values(*(near, side) if turned else (side, near)) if rank == BY_VALUES else 0.0
        )

    def _by_values(self, child: Side, parent: Side) -> float:
        """Scores a link from 0 to 1 by values alone. The score is high if most of the child's keys
        are in the parent, or if the parent's keys look like a sample of the child's."""
        own, theirs, text = self._distinct(child), self._distinct(parent), self._is_text(parent)
        keyed = text or _keyed(parent) or _keyed(child) or self.keys[parent.table][0] == parent
        if not keyed or (parent not in self.unique and len(own) < _FEWEST_KEYS):
            return 0.0
        share, places = self.matched(child, parent), np.flatnonzero(found_in(theirs, own))
        # Any small integers match keys numbered from 1, but a real foreign key spans their range.
        if share >= _MOST:
            return share if text else share * (np.ptp(places) + 1) / len(theirs)
        covered = len(places) >= max(_FEWEST_KEYS, _MOST * len(theirs)) and child not in self.unique
        return covered * (_LIKELY + share / 2)

    def _is_text(self, side: Side) -> bool:
        return self.tables[side.table].some_keys(side.column).dtype == pl.String

    def _refers(self, child: Side, parent: Side) -> bool:
        """Whether the child column's name equals the parent's, or refers to the parent as
        `order_id` refers to orders.id."""
        if _generic(child):
            return False
        if _same(child, parent):
            return True
        stem = _singular(re.sub(f"{_KEY_WORD}$|^id", "", plain(child.column)))
        names = self.main_names if parent.table == MAIN else [parent.table]
        own = _singular(re.sub(f"{_KEY_WORD}$", "", plain(parent.column)))
        called = {_singular(plain(name)) for name in names}
        return _coded(parent) and (stem == own or (stem in called and own in {"", *called}))


def equally_likely(links: Sequence[Link]) -> InputError:
    first = links[0]
    said = {str(first.child): str(first.parent)}
    return InputError(
        f"Two links of {first.child.table or first.parent.table!r} are equally likely: {first}, "
        f"and {links[1]}. Choose one, as links={said} (--link)."
    )


def _may_be_key(column: pl.Series) -> bool:
    """Whether a column holds text or whole numbers, or is named like a key whatever its type."""
    first = column.head(_GLANCE).alias("").drop_nulls()
    if column.dtype == pl.String or _coded(Side(MAIN, column.name)):
        return True
    return column.dtype.is_numeric() and bool((first.drop_nans() % 1 == 0).all())


def _same(one: Side, other: Side) -> bool:
    return plain(one.column) == plain(other.column)


def _generic(side: Side) -> bool:
    """Whether a column has a bare name such as `id` or `index`, which does not say what it
    identifies."""
    return bool(re.fullmatch(rf"{_KEY_WORD}|index|name|rowid|column\d+", plain(side.column)))


def _coded(side: Side) -> bool:
    """Whether a column's name has a word such as `id`, `key` or `code` that marks a key."""
    return bool(
        re.search(rf"\b{_KEY_WORD}$|^id\b|[a-z]{{4}}(?<!pa|al|ap|br)id$", words(side.column))
    )


def _keyed(side: Side) -> bool:
    return _coded(side) or named_as_key(side.column)


def _singular(word: str) -> str:
    return re.sub(r"(?<=ss)es$|(?<=ch)es$|(?<!s)s$", "", re.sub("ies$", "y", word))
