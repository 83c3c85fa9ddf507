"""`cluster`: read a table, group its rows, and say what sets each group apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist, squareform

from fivefold import tables
from fivefold.arrays import Array
from fivefold.diagnosis.cluster_count import (
    as_numbers_and_categories,
    choose_cluster_count,
    encode_for_clustering,
    silhouette,
)
from fivefold.diagnosis.cluster_traits import describe_cluster
from fivefold.errors import InputError, Notice, check_count, escape_unprintable
from fivefold.learners.kmeans import KMeans
from fivefold.options import ClusterOptions, takes_options
from fivefold.tables import ReadSettings, Schema
from fivefold.tables.rows import Rows

_MAX_CLUSTERS_TRIED = 12
_MAX_SILHOUETTE_ROWS = 1500  # a silhouette score needs all pairwise distances
_NO_CLUSTERS_WARNING = Notice(
    "no_clusters",
    "There are no real groups: random data with the same spread and no groups splits just as "
    "well. Read these groups as arbitrary slices of one population.",
)


@dataclass(frozen=True, eq=False, repr=False)
class Clustering:
    """The result of `cluster`. `labels` holds each row's group, numbered from 0 for the largest
    group. `summary` is a plain dict."""

    labels: Array
    summary: dict[str, Any]

    def __repr__(self) -> str:
        summary, rows = self.summary, len(self.labels)
        count = f"{summary['clusters']} group" + "s" * (summary["clusters"] > 1)
        lines = [f"{rows:,} rows in {count}, with a silhouette of {summary['silhouette']:.2f}."]
        if _NO_CLUSTERS_WARNING.as_dict() in summary["warnings"]:
            lines.append("There are no real groups: these are arbitrary slices of one population.")
        lines += [
            f"Group {group['cluster']}, {group['size']:,} of the rows: {group['description']}"
            for group in summary["groups"]
        ]
        return "\n".join(map(escape_unprintable, lines))


@takes_options(ClusterOptions)
def cluster(options: ClusterOptions) -> Clustering:
    """Group the rows of a table by k-means, and say what sets each group apart.

    The warning `no_clusters` says that the groups are no better than chance would give.

    Args:
        table: A file, a pandas or Polars frame, or a database's URL.
        clusters: The number of groups. By default, the number from 2 to 12 that has the best
            silhouette score.
    """
    clusters, seed = options.clusters, options.seed
    check_count("seed", seed, 0)
    if clusters is not None:
        check_count("clusters", clusters, 1)
    table = tables.parse_table(options.table, ReadSettings.from_options(options))
    schema, rows, notices = _learn_schema_and_parse_rows(table)
    simple = as_numbers_and_categories(rows)
    X = encode_for_clustering(simple)
    _check_enough_distinct_rows(X, clusters)

    sample = np.random.default_rng(seed).permutation(len(X))[:_MAX_SILHOUETTE_ROWS]
    counts = range(2, max(2, min(_MAX_CLUSTERS_TRIED, len(X) // 3)) + 1)
    best, has_clusters = choose_cluster_count(simple[sample], counts, seed)
    kmeans = KMeans(
        clusters or best, n_init=50 if len(X) <= _MAX_SILHOUETTE_ROWS else 10, random_state=seed
    )
    labels = _relabel_by_size(kmeans.fit(X).labels_)
    groups = [
        {
            "cluster": group,
            "size": int(size),
            "description": describe_cluster(rows, labels == group),
        }
        for group, size in enumerate(np.bincount(labels))
    ]
    summary = {
        "rows": len(rows),
        "encoding": table.layout.origin.code_page,
        "columns": {name: schema.kinds[name] for name in schema.source_columns},
        "clusters": len(groups),
        "silhouette": silhouette(squareform(pdist(X[sample])), labels[sample]),
        "groups": groups,
        "warnings": [
            notice.as_dict() for notice in notices + [_NO_CLUSTERS_WARNING] * (not has_clusters)
        ],
    }
    return Clustering(labels, summary)


def _learn_schema_and_parse_rows(table: tables.Table) -> tuple[Schema, Rows, list[Notice]]:
    if len(table.frame) < 3:
        raise InputError(f"Finding groups takes at least 3 rows, and there are {len(table.frame)}.")
    schema, schema_notices = Schema.learn(table.without_non_data_rows(), exclude=[])
    rows, row_notices = schema.to_rows(table)
    return schema, rows, [*table.notices, *schema_notices, *row_notices]


def _check_enough_distinct_rows(X: Array, clusters: int | None) -> None:
    different = set()
    for row in X:
        different.add(row.tobytes())
        if len(different) >= (clusters or 2):
            return
    raise InputError(
        f"Only {len(different)} of the rows differ in the columns that can be used, too few for "
        f"{clusters or 2} groups. Ask for fewer clusters, or give more rows."
    )


def _relabel_by_size(labels: Array) -> Array:
    """Renumbers cluster labels in order of size, from 0 for the largest cluster."""
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
