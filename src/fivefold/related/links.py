"""Finds the key columns that link the tables: from the user's `links`, from a database's foreign
keys, or by guessing from names and values."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, permutations, product
from typing import NamedTuple

import numpy as np
import polars as pl

from fivefold.checks.entities import is_named_as_key
from fivefold.errors import InputError, unknown_name_error
from fivefold.related.keys import keys_are_in
from fivefold.related.loaded_table import MAIN_TABLE_NAME, LoadedTable
from fivefold.tables.column_names import (
    find_column,
    is_named_like_quantity,
    match_columns,
    name_as_words,
    normalise_name,
    quoted_list,
)
from fivefold.tables.privacy import is_named_like_person

# The ranks of links by their evidence, from the most reliable to the least.
(
    RANK_USER_GIVEN,
    RANK_FOREIGN_KEY,
    RANK_NAME_REFERS_TO_KEY,
    RANK_TEXT_MATCH,
    RANK_VALUE_MATCH,
    RANK_SHARED_NON_UNIQUE_KEY,
    RANK_SAME_NAME,
    RANK_ONE_TO_ONE,
) = range(8, 0, -1)
_KEY_COLUMN_SUFFIX_PATTERN = r"(?:id|key|no|nr|num|number|code|ref|uuid|pk|fk)"
_MIN_KEY_OVERLAP_IF_NAMES_AGREE = 0.02  # share of keys that must match, if the names agree
_MIN_KEY_OVERLAP_IF_NAMES_DIFFER = 0.8  # share that must match, if the names do not agree
_MIN_GUESS_SCORE = 0.5
_MIN_SCORE_WITH_RIVAL = 0.9  # needed by a guess that has a plausible rival
_MIN_LEAD_OVER_RIVAL = 0.1
_MIN_KEYS_TO_LINK_BY_VALUES = 20  # to link two non-unique columns by their values alone
_ROWS_FOR_WHOLE_NUMBER_CHECK = 1000


class TableColumn(NamedTuple):
    table: str
    column: str

    def __str__(self) -> str:
        return f"{self.table}.{self.column}" if self.table else self.column


def matched_key_share(
    tables: Mapping[str, LoadedTable], side: TableColumn, other: TableColumn
) -> float:
    """Returns the share of the non-missing keys of `side` that also occur in `other`."""
    sample = tables[side.table].sampled_keys(side.column)
    keys = tables[other.table].distinct_keys(other.column)
    return int(keys_are_in(sample, keys).sum()) / max(len(sample), 1)


@dataclass(frozen=True)
class Link:
    """Two columns that hold the same keys. If either has unique keys, the link is a foreign key
    from `child` to `parent`."""

    child: TableColumn
    parent: TableColumn
    evidence_rank: int
    score: float = 1.0

    def __str__(self) -> str:
        return f"{self.child} = {self.parent}"

    @property
    def table_names(self) -> frozenset[str]:
        return frozenset((self.child.table, self.parent.table))

    def near_and_far_columns(self, near: str) -> tuple[TableColumn, TableColumn]:
        """Returns the link's column in the table `near`, and then its column in the other table."""
        return (self.child, self.parent) if self.child.table == near else (self.parent, self.child)


def split_table_and_column(name: object, tables: Iterable[str]) -> tuple[str, str]:
    """Splits a name such as orders.total into its related table and its column. A name with no such
    prefix belongs to `MAIN_TABLE_NAME`."""
    text, tables = str(name), list(tables)
    for cut in reversed([found.start() for found in re.finditer(r"\.", text)]):
        if table := match_columns([text[:cut]], tables).get(text[:cut]):
            return table, text[cut + 1 :]
    return MAIN_TABLE_NAME, text


def split_target_name(target: object, tables: Iterable[str]) -> tuple[str, str | None]:
    """Splits a target's name into its related table and its column. The column is None if the
    target is just a table's name."""
    table, rest = split_table_and_column(f"{target}.", tables)
    return table, rest[:-1] if rest else None


def table_depths(links: Iterable[Link]) -> dict[str, int]:
    """Returns, for each table connected to the main table, how many links away from it that table
    is."""
    depth_of, links = {MAIN_TABLE_NAME: 0}, list(links)
    while reached := sorted(
        t for k in links if k.table_names & depth_of.keys() for t in k.table_names - {*depth_of}
    ):
        depth_of |= dict.fromkeys(reached, max(depth_of.values()) + 1)
    return depth_of


class LinkFinder:
    """Finds the links between tables. `excluded` are columns that cannot be keys, such as the
    target. `main_table_aliases` are the names that the main table may go by."""

    def __init__(
        self,
        tables: Mapping[str, LoadedTable],
        excluded: Iterable[TableColumn],
        main_table_aliases: Sequence[str],
    ) -> None:
        self.tables, self.main_table_aliases, excluded = tables, main_table_aliases, set(excluded)
        self.candidate_key_columns = {
            name: [
                s
                for c in table.frame
                if (s := TableColumn(name, c.name)) not in excluded and _may_be_key(c)
            ]
            for name, table in tables.items()
        }
        self.unique_key_columns = {
            s
            for s in chain(*self.candidate_key_columns.values())
            if tables[s.table].has_unique_keys(s.column)
        }
        self.mismatched_links: list[Link] = []  # the names agree, but the keys do not

    def find_links(
        self, given: Mapping[str, str], declared: Iterable[tuple[str, str, str, str]]
    ) -> list[Link]:
        """Returns the user's links, followed by the declared and guessed ones.

        No link is guessed between two tables that the user linked, nor as a shortcut from the main
        table to a table that the user linked elsewhere.
        """
        user_links = [self._user_link(one, other) for one, other in given.items()]
        placed = {link.child.table or link.parent.table for link in user_links}
        guessed = [*self._foreign_key_links(declared), *self._links_to_unique_keys()]
        guessed += self._links_to_main_key([*user_links, *guessed])
        guessed += self._shared_key_links(
            {side for k in [*user_links, *guessed] for side in (k.child, k.parent)}
        )
        placed &= table_depths(user_links).keys() | {
            t for k in user_links if MAIN_TABLE_NAME not in k.table_names for t in k.table_names
        }
        guessed = [
            k for k in guessed if not any(k.table_names == one.table_names for one in user_links)
        ]
        guessed = [
            k for k in guessed if not (MAIN_TABLE_NAME in k.table_names and k.table_names & placed)
        ]
        links = user_links + self._best_links_per_pair(guessed)
        while more := self._fallback_links(table_depths(links)):
            links += more
        return links

    def unlinked_message(self, table: str) -> str:
        for link in self.mismatched_links:
            if table in link.table_names:
                return self._mismatch_message(link)
        return (
            f"No link was found between {table!r} and the other tables: none of its columns "
            f"({quoted_list(self.tables[table].frame.columns)}) holds their keys. Name the "
            f"linking columns, as links={{'{table}.COLUMN': 'COLUMN'}} (--link)."
        )

    def _mismatch_message(self, link: Link) -> str:
        one, other = (
            quoted_list(self._distinct_keys(side)[:2]) or "none"
            for side in (link.child, link.parent)
        )
        return (
            f"The keys of {link.child} do not match those of {link.parent}: the first has {one}, "
            f"and the second has {other}. Write the keys the same way in both, or give other links."
        )

    def _distinct_keys(self, side: TableColumn) -> pl.Series:
        return self.tables[side.table].distinct_keys(side.column)

    def best_direction_match_share(self, link: Link) -> float:
        """Returns the share of rows whose key matches across the link, in the better direction."""
        if (
            any(self.tables[name].is_truncated for name in link.table_names)
            and link.evidence_rank >= RANK_NAME_REFERS_TO_KEY
        ):
            return 1.0  # only the first rows were read, and those may have no key in common
        return max(
            matched_key_share(self.tables, link.child, link.parent),
            matched_key_share(self.tables, link.parent, link.child),
        )

    def _user_link(self, *names: str) -> Link:
        sides = []
        for name in names:
            table, column = split_table_and_column(name, self.tables.keys() - {MAIN_TABLE_NAME})
            columns = self.tables[table].frame.columns
            if table == MAIN_TABLE_NAME and "." in column and not match_columns([column], columns):
                table, column = split_table_and_column(name, self.main_table_aliases)
                if table == MAIN_TABLE_NAME:
                    raise unknown_name_error(
                        "related table", column.split(".")[0], list(self.tables)[1:]
                    )
                table = MAIN_TABLE_NAME
            try:
                sides.append(TableColumn(table, find_column(column, columns)))
            except InputError as error:
                raise InputError(f"links names {name!r}. {error}") from None
        if (link := Link(sides[0], sides[1], RANK_USER_GIVEN)).child.table == link.parent.table:
            raise InputError(
                f"The link {link} is within one table. Write each side as table.column."
            )
        if not self.best_direction_match_share(link):
            raise InputError(self._mismatch_message(link))
        return link

    def _foreign_key_links(self, keys: Iterable[tuple[str, str, str, str]]) -> Iterator[Link]:
        def side(table: str, column: str) -> TableColumn | None:
            table = match_columns([table], self.tables).get(
                table, MAIN_TABLE_NAME if table in self.main_table_aliases else "?"
            )
            columns = self.tables[table].frame.columns if table in self.tables else []
            return (
                TableColumn(table, name)
                if (name := match_columns([column], columns).get(column))
                else None
            )

        for key in keys:
            child, parent = side(*key[:2]), side(*key[2:])
            if child and parent and child.table != parent.table:
                yield Link(child, parent, RANK_FOREIGN_KEY)

    def _key_column_pairs(self, one: str, other: str) -> Iterable[tuple[TableColumn, TableColumn]]:
        return product(self.candidate_key_columns[one], self.candidate_key_columns[other])

    def _links_to_unique_keys(self) -> Iterator[Link]:
        """Yields links to columns of unique keys, from columns with a matching name or matching
        text values."""
        for child, parent in (
            p for two in permutations(self.tables, 2) for p in self._key_column_pairs(*two)
        ):
            if parent not in self.unique_key_columns:
                continue
            texts = all(self._is_text(side) for side in (child, parent))
            if self._name_refers_to(child, parent) and (
                texts or _is_named_like_key(child) or not _have_same_name(child, parent)
            ):
                if self.best_direction_match_share(
                    link := Link(child, parent, RANK_NAME_REFERS_TO_KEY)
                ) >= (_MIN_KEY_OVERLAP_IF_NAMES_AGREE if _is_named_like_key(child) else 0.5):
                    yield link
                elif _is_named_like_key(child):
                    self.mismatched_links.append(link)
            elif (
                texts
                and len(self._distinct_keys(child)) > 1
                and matched_key_share(self.tables, child, parent)
                >= _MIN_KEY_OVERLAP_IF_NAMES_DIFFER
            ):
                yield Link(child, parent, RANK_TEXT_MATCH)

    def _links_to_main_key(self, known: list[Link]) -> Iterator[Link]:
        """Guesses links to the main table's key by matching values, if no link found so far uses
        that key. Only columns that are named like a key or a person are tried."""
        taken = {side for link in known for side in (link.child, link.parent)}
        main_keys = [
            side
            for side in self.candidate_key_columns[MAIN_TABLE_NAME]
            if side in self.unique_key_columns and _is_named_like_key(side)
        ]
        for table in () if taken.intersection(main_keys) else list(self.tables)[1:]:
            named = (
                s
                for s in self.candidate_key_columns[table]
                if _is_named_like_key(s) or is_named_like_person(s.column)
            )
            free = [s for s in named if s not in taken and s not in self.unique_key_columns]
            free = [
                s
                for s in free
                if not any(
                    _have_same_name(s, one) for one in self.candidate_key_columns[MAIN_TABLE_NAME]
                )
            ]
            pairs = (
                pair for pair in product(free, main_keys) if len({*map(self._is_text, pair)}) == 1
            )
            yield from self._best_unambiguous_link(
                [Link(*p, RANK_VALUE_MATCH, self._value_match_score(*p)) for p in pairs]
            )

    def _best_unambiguous_link(self, guesses: list[Link]) -> list[Link]:
        """Returns the best link guessed from values, or none. Raises an error if a rival is close.

        Against a plausible rival, the best link needs both a clear lead and a very high score. A
        column named after a person is a rival even if its values cover only part of the keys.
        """
        if (
            not guesses
            or (best := max(guesses, key=lambda link: link.score)).score < _MIN_GUESS_SCORE
        ):
            return []
        for link in (link for link in guesses if link is not best):
            close = link.score >= _MIN_GUESS_SCORE and (
                link.score > best.score - _MIN_LEAD_OVER_RIVAL or best.score < _MIN_SCORE_WITH_RIVAL
            )
            person = is_named_like_person(link.child.column) and not is_named_like_person(
                best.child.column
            )
            if close or (person and link.score > 0):
                raise ambiguous_links_error([best, link])
        return [best]

    def _shared_key_links(self, keys: set[TableColumn]) -> Iterator[Link]:
        """Yields links between non-unique columns of the same name, if that name looks like a key's
        or both columns are keys of other links."""
        for one, other in permutations(self.tables, 2):
            if one < other:  # each pair once
                continue
            for child, parent in self._key_column_pairs(one, other):
                keyed = is_named_as_key(child.column) and _has_id_word(child)
                if (
                    _have_same_name(child, parent)
                    and not _has_generic_name(child)
                    and (keyed or {child, parent} <= keys)
                ):
                    if (
                        self.best_direction_match_share(
                            link := Link(child, parent, RANK_SHARED_NON_UNIQUE_KEY)
                        )
                        >= _MIN_KEY_OVERLAP_IF_NAMES_AGREE
                    ):
                        yield link
                    elif keyed:
                        self.mismatched_links.append(link)

    def _best_links_per_pair(self, links: list[Link]) -> list[Link]:
        """Keeps the most reliable links for each pair of tables. A pair may keep several links in
        different roles, as a flight has an origin airport and a destination airport."""
        kept: list[Link] = []
        for link in sorted(links, key=lambda link: -link.evidence_rank):
            rivals = [one for one in kept if one.table_names == link.table_names]
            if not any({link.child, link.parent} == {one.child, one.parent} for one in rivals):
                for one in rivals:
                    if (
                        one.child == link.child
                        and one.evidence_rank == link.evidence_rank > RANK_SHARED_NON_UNIQUE_KEY
                    ):
                        raise ambiguous_links_error([one, link])
                if all(
                    one.parent == link.parent or one.evidence_rank == RANK_SHARED_NON_UNIQUE_KEY
                    for one in rivals
                ):
                    kept.append(link)
        return kept

    def _fallback_links(self, placed: Mapping[str, int]) -> list[Link]:
        """Guesses, from weaker evidence, links from one unlinked table to the linked table that is
        nearest to the main table."""
        ranks = RANK_SAME_NAME, RANK_VALUE_MATCH, RANK_ONE_TO_ONE
        for rank, depth, table in product(ranks, sorted({*placed.values()}), self.tables):
            nearest = (name for name in placed if placed[name] == depth and table not in placed)
            pairs = (pair for near in nearest for pair in self._key_column_pairs(table, near))
            guesses = [Link(*pair, rank, self._fallback_score(*pair, rank)) for pair in pairs]
            likely = [link for link in guesses if link.score >= _MIN_GUESS_SCORE]
            if found := likely if rank == RANK_SAME_NAME else self._best_unambiguous_link(guesses):
                return found
        return []

    def _fallback_score(self, side: TableColumn, near: TableColumn, rank: int) -> float:
        """Scores from 0 to 1 the evidence of type `rank` for a link between a column of an unlinked
        table and the column `near` of a linked table."""
        amounts = is_named_like_quantity(side.column) or is_named_like_quantity(near.column)
        if (
            amounts
            or self._is_text(side) != self._is_text(near)
            or len(self._distinct_keys(side)) < 2
        ):
            return 0.0
        if {side, near} <= self.unique_key_columns and (
            _has_generic_name(side) or _has_generic_name(near)
        ):
            # A table's own `id` is no foreign key, unless both tables describe the same rows.
            if not _has_generic_name(side):
                return matched_key_share(self.tables, side, near) * (
                    rank == RANK_ONE_TO_ONE and _is_named_like_key(side)
                )
            share = min(
                matched_key_share(self.tables, side, near),
                matched_key_share(self.tables, near, side),
            )
            return share * (
                rank == RANK_ONE_TO_ONE
                and _have_same_name(side, near)
                and share >= _MIN_KEY_OVERLAP_IF_NAMES_DIFFER
            )
        if rank == RANK_SAME_NAME:
            keyed = (
                self._is_text(side)
                or _is_named_like_key(side)
                or bool({side, near} & self.unique_key_columns)
            )
            same_key_name = keyed and _have_same_name(side, near) and not _has_generic_name(side)
            return self.best_direction_match_share(Link(side, near, rank)) if same_key_name else 0.0
        is_reversed = side in self.unique_key_columns and near not in self.unique_key_columns
        return (
            self._value_match_score(*(near, side) if is_reversed else (side, near))
            if rank == RANK_VALUE_MATCH
            else 0.0
        )

    def _value_match_score(self, child: TableColumn, parent: TableColumn) -> float:
        """Scores a link from 0 to 1 by values alone. The score is high if most of the child's keys
        are in the parent, or if the parent's keys look like a sample of the child's."""
        child_keys = self._distinct_keys(child)
        parent_keys = self._distinct_keys(parent)
        text = self._is_text(parent)
        keyed = (
            text
            or _is_named_like_key(parent)
            or _is_named_like_key(child)
            or self.candidate_key_columns[parent.table][0] == parent
        )
        if not keyed or (
            parent not in self.unique_key_columns and len(child_keys) < _MIN_KEYS_TO_LINK_BY_VALUES
        ):
            return 0.0
        share = matched_key_share(self.tables, child, parent)
        places = np.flatnonzero(keys_are_in(parent_keys, child_keys))
        # Any small integers match keys numbered from 1, but a real foreign key spans their range.
        if share >= _MIN_KEY_OVERLAP_IF_NAMES_DIFFER:
            return share if text else share * (np.ptp(places) + 1) / len(parent_keys)
        covered = (
            len(places)
            >= max(_MIN_KEYS_TO_LINK_BY_VALUES, _MIN_KEY_OVERLAP_IF_NAMES_DIFFER * len(parent_keys))
            and child not in self.unique_key_columns
        )
        return covered * (_MIN_GUESS_SCORE + share / 2)

    def _is_text(self, side: TableColumn) -> bool:
        return self.tables[side.table].sampled_keys(side.column).dtype == pl.String

    def _name_refers_to(self, child: TableColumn, parent: TableColumn) -> bool:
        """Whether the child column's name equals the parent's, or refers to the parent as
        `order_id` refers to orders.id."""
        if _has_generic_name(child):
            return False
        if _have_same_name(child, parent):
            return True
        stem = _singular(
            re.sub(f"{_KEY_COLUMN_SUFFIX_PATTERN}$|^id", "", normalise_name(child.column))
        )
        names = self.main_table_aliases if parent.table == MAIN_TABLE_NAME else [parent.table]
        parent_stem = _singular(
            re.sub(f"{_KEY_COLUMN_SUFFIX_PATTERN}$", "", normalise_name(parent.column))
        )
        called = {_singular(normalise_name(name)) for name in names}
        return _has_id_word(parent) and (
            stem == parent_stem or (stem in called and parent_stem in {"", *called})
        )


def ambiguous_links_error(links: Sequence[Link]) -> InputError:
    first = links[0]
    example = {str(first.child): str(first.parent)}
    return InputError(
        f"Two links of {first.child.table or first.parent.table!r} are equally likely: {first}, "
        f"and {links[1]}. Choose one, as links={example} (--link)."
    )


def _may_be_key(column: pl.Series) -> bool:
    """Whether a column holds text or whole numbers, or is named like a key whatever its type."""
    first = column.head(_ROWS_FOR_WHOLE_NUMBER_CHECK).alias("").drop_nulls()
    if column.dtype == pl.String or _has_id_word(TableColumn(MAIN_TABLE_NAME, column.name)):
        return True
    return column.dtype.is_numeric() and bool((first.drop_nans() % 1 == 0).all())


def _have_same_name(one: TableColumn, other: TableColumn) -> bool:
    return normalise_name(one.column) == normalise_name(other.column)


def _has_generic_name(side: TableColumn) -> bool:
    """Whether a column has a bare name such as `id` or `index`, which does not say what it
    identifies."""
    return bool(
        re.fullmatch(
            rf"{_KEY_COLUMN_SUFFIX_PATTERN}|index|name|rowid|column\d+", normalise_name(side.column)
        )
    )


def _has_id_word(side: TableColumn) -> bool:
    """Whether a column's name has a word such as `id`, `key` or `code` that marks a key."""
    return bool(
        re.search(
            rf"\b{_KEY_COLUMN_SUFFIX_PATTERN}$|^id\b|[a-z]{{4}}(?<!pa|al|ap|br)id$",
            name_as_words(side.column),
        )
    )


def _is_named_like_key(side: TableColumn) -> bool:
    return _has_id_word(side) or is_named_as_key(side.column)


def _singular(word: str) -> str:
    return re.sub(r"(?<=ss)es$|(?<=ch)es$|(?<!s)s$", "", re.sub("ies$", "y", word))
