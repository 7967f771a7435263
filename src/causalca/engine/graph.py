"""Lays a model with one class variable out as flat arrays for the EM kernel.

The kernel keeps a table of entries, each with one probability for every class. The first entries
are the blocks' own probabilities, followed by a 1 for missing items, sums over the cells that a
partly observed block allows, and products of two earlier entries. The products merge blocks, so
that a record costs a few look-ups however many items it has.

Count and continuous blocks have a log density that is linear in a record's sufficient statistics.
Their entries hold its coefficients instead, and the E-step sums those statistics into them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causalca.arrays import Floats, Ints, distinct
from causalca.engine.factors import Items, Membership
from causalca.engine.family import Family
from causalca.engine.likelihood import Pseudocounts
from causalca.engine.logit import Block
from causalca.engine.normal import Normal
from causalca.engine.poisson import Poisson
from causalca.engine.tiles import TILE

_MOST_MERGED = 128  # entries of a merged group; more would push the table out of the cache
SATURATED, LOGIT, POISSON, NORMAL = range(4)
_COUNTS = ("family", "units", "states", "cells", "features", "columns", "terms", "parameters")
_FIRSTS = ("slot", "unit", "cell", "term", "parameter", "square")
_BLOCK = np.dtype([(name, np.int64) for name in _COUNTS + _FIRSTS])


class Graph(NamedTuple):
    """Entries are addressed by their first slot; an entry has one slot for each class."""

    classes: int
    blocks: np.ndarray  # each block's sizes, and where its rows start in the arrays below
    features: Floats
    design: Floats  # for a normal block, which responses each missing pattern has
    feature: Ints
    column: Ints
    place: Ints  # (terms, states), into `parameters`
    parameters: Ints  # their places in theta
    shift: Floats  # what theta adds to them: the kernel's sums of squares need centred responses
    pseudo: Floats  # the prior's count for each of the blocks' slots; empty without a prior
    linear: int  # the first slot of the count and continuous blocks
    one: int
    sum_starts: Ints
    sum_parts: Ints
    products: Ints  # (entries, 2)
    records: np.ndarray  # (records, groups)
    tiles: Ints  # where each run of records starts whose statistics go to the same entries
    statistic_entries: np.ndarray  # (tiles, statistics)
    statistics: Floats  # (records, statistics)
    weights: Floats
    origins: Ints  # each record's place among those that were given

    @property
    def slots(self) -> int:
        return self.one + self.classes * (len(self.sum_starts) + len(self.products))

    @property
    def cost(self) -> int:
        """Roughly the vector operations of one pass."""
        return (self.records.size + self.statistics.size) * self.classes + 10 * self.slots

    def weighted(self, weights: Floats) -> Graph:
        """With other weights for the records that it was laid out for, some of which may be 0."""
        weights = weights[self.origins]
        kept = np.flatnonzero(weights)
        tiles, first = np.unique(np.searchsorted(self.tiles, kept, "right") - 1, return_index=True)
        return self._replace(
            records=self.records[kept],
            tiles=np.append(first, len(kept)),
            statistic_entries=self.statistic_entries[tiles],
            statistics=self.statistics[kept],
            weights=weights[kept],
            origins=self.origins[kept],
        )


def lay_out(
    membership: Membership, items: Items, weights: Floats, prior: Sequence[Pseudocounts]
) -> Graph:
    order = sorted(range(len(items.blocks)), key=lambda b: not isinstance(items.blocks[b], Block))
    blocks = [membership.block, *(items.blocks[b] for b in order)]
    classes = len(membership.block.features)
    owned = [np.unique(block.index[block.index >= 0]) for block in blocks]
    parameters = np.concatenate(owned)
    place = np.full(parameters.max(initial=-1) + 2, -1)
    place[parameters] = np.arange(len(parameters))
    designs = [b.patterns[0] if isinstance(b, Normal) else b.design for b in blocks]
    table, ends = [], np.zeros(len(_FIRSTS), np.int64)
    for block, design, own in zip(blocks, designs, owned, strict=True):
        (states, terms), p, columns = block.index.shape, len(own), block.design.shape[1]
        family, cells, width, entries = _shape(block, p)
        table.append((family, len(design), states, cells, width, columns, terms, p, *ends))
        squares = 0 if family == SATURATED else p * p
        ends += (
            len(design) * entries * states,
            len(design),
            len(block.features),
            terms,
            p,
            squares,
        )
    layout, one = np.array(table, _BLOCK), int(ends[0])

    used, tiles = _tiles(items, weights)
    weights = weights[used]
    sums: list[Ints] = []
    leaves = [(np.arange(layout["units"][0]) * classes, membership.unit[used])]
    statistics = [(np.empty((len(tiles) - 1, 0), np.int64), np.empty((len(weights), 0)))]
    for b, slot in zip(order, layout["slot"][1:], strict=True):
        block, unit, code = items.blocks[b], items.units[b][used], items.codes[b][used]
        code = code.astype(np.int64)
        if isinstance(block, Block):
            leaves.append(_leaves(block, slot, one, unit, code, sums))
        else:
            places, values = _statistics(block, unit, code)
            statistics.append((slot + places[tiles[:-1]] * classes, values))
    products, records = _merge(leaves, one + classes * (1 + len(sums)), classes)

    index = np.full((ends[3], classes), -1)
    for block, first in zip(blocks, layout["term"], strict=True):
        index[first : first + len(block.feature), : len(block.index)] = place[block.index.T]
    feature = np.concatenate([block.feature for block in blocks])
    terms = np.lexsort([feature, np.arange(len(blocks)).repeat(layout["terms"])])
    shift = np.zeros(len(place))
    for block in (block for block in blocks if isinstance(block, Normal)):
        shift[block.index[:, block.column == 0]] = (block.centre / block.spread @ block.loadings())[
            block.feature[block.column == 0]
        ]
    pseudo = np.zeros(one if prior else 0)
    for b, block, slot in zip([-1, *order], blocks, layout["slot"], strict=True) if prior else ():
        totals = np.repeat(_pseudo(block, *prior[b + 1]), len(block.index))
        pseudo[slot : slot + len(totals)] = totals
    return Graph(
        classes,
        layout,
        _stack([block.features for block in blocks]),
        _stack(designs),
        feature[terms],
        np.concatenate([block.column for block in blocks])[terms],
        index[terms],
        parameters,
        shift[parameters],
        pseudo,
        int(np.append(layout["slot"], one)[len(leaves)]),
        one,
        np.cumsum([0, *map(len, sums)]),
        np.concatenate([np.arange(0), *sums]),
        products,
        records,
        tiles,
        np.ascontiguousarray(np.hstack([entries for entries, _ in statistics]), np.uint32),
        np.ascontiguousarray(np.hstack([values for _, values in statistics])),
        weights,
        used,
    )


def _tiles(items: Items, weights: Floats) -> tuple[Ints, Ints]:
    """The records that have a weight, in runs that read the same linear entries, and the runs."""
    used, parts = np.flatnonzero(weights), zip(items.blocks, items.units, items.codes, strict=True)
    keys = [
        (_pattern(block, code) if isinstance(block, Normal) else unit)[used]
        for block, unit, code in parts
        if not isinstance(block, Block)
    ]
    if not keys:
        return used, np.array([0, len(used)])
    run = distinct(keys, len(used))[1]
    order = np.argsort(run, kind="stable")
    within = np.arange(len(used)) - np.searchsorted(run[order], run[order])
    return used[order], np.append(np.flatnonzero(within % TILE == 0), len(used))


def _pattern(block: Normal, code: Ints) -> Ints:
    """The missing pattern. Having no response counts as the last, with statistics of 0."""
    seen, pattern = block.patterns
    return np.where(seen.any(1), np.arange(len(seen)), len(seen) - 1)[pattern[code]]


def _shape(block: Family, parameters: int) -> tuple[int, int, int, int]:
    """A block's family, its cells or responses, its features, and its entries for each unit."""
    if isinstance(block, Normal):
        side = block.design.shape[1] + len(block.spread)
        return NORMAL, len(block.spread), len(block.features), side * side
    if isinstance(block, Poisson):
        return POISSON, 1, 1, 2
    (cells, width), (states, terms) = block.features.shape, block.index.shape
    free = block.design.shape[1] == 1 and parameters == states * (cells - 1) == states * terms
    free = free and np.array_equal(block.features, np.eye(cells)[:, 1:])
    return SATURATED if free else LOGIT, cells, width, cells


def _statistics(
    block: Family, unit: Ints, code: Ints, own: Family | None = None
) -> tuple[Ints, Floats]:
    """Sufficient statistics (records, statistics), and the block's entry that multiplies each.

    The codes are those of `own`, if it is given.
    """
    y = (own or block).outcomes[code]
    if not isinstance(block, Normal):
        return 2 * unit[:, None] + np.arange(2), np.hstack([np.nan_to_num(y), ~np.isnan(y)])
    z = np.hstack([block.design[unit], np.nan_to_num(y / block.spread - block.centre)])
    z[np.isnan(y).all(1)] = 0.0
    side, (i, j) = z.shape[1], np.tril_indices(z.shape[1])
    # Pseudo-observations are complete, which is the block's last pattern.
    pattern = np.full(len(code), len(block.patterns[0]) - 1) if own else _pattern(block, code)
    return pattern[:, None] * side * side + i * side + j, z[:, i] * z[:, j]


def _pseudo(block: Family, own: Family, counts: Floats) -> Floats:
    """The prior's total in each of a block's entries. `own` holds its pseudo-observations."""
    if isinstance(block, Block):
        return counts.T.ravel()
    code, unit = np.indices(counts.shape).reshape(2, -1)
    entries, values = _statistics(block, unit, code, own)
    return np.bincount(entries.ravel(), (values * counts.reshape(-1, 1)).ravel())


def _leaves(
    block: Block, slot: int, one: int, unit: Ints, code: Ints, sums: list[Ints]
) -> tuple[Ints, Ints]:
    """The entries that the block's observations read, and which of them each record reads."""
    classes, cells = len(block.index), len(block.features)
    if len(block.design) == 1:
        code, which = np.arange(len(block.outcomes)), code
        unit = np.zeros_like(code)
    else:
        example, which = distinct([unit, code], len(unit))
        unit, code = unit[example], code[example]
    first = slot + unit * cells * classes
    entries = first + code * classes
    allowed = block.outcomes.sum(1)[code]
    entries[allowed == cells] = one
    for e in np.flatnonzero((code >= cells) & (allowed < cells)):
        sums.append(first[e] + np.flatnonzero(block.outcomes[code[e]]) * classes)
        entries[e] = one + classes * len(sums)
    return entries, which


def _merge(leaves: list[tuple[Ints, Ints]], free: int, classes: int) -> tuple[Ints, np.ndarray]:
    """Multiply neighbouring blocks out, while that is less work than doing so by record."""
    n = len(leaves[0][1])
    most = min(_MOST_MERGED, n // 4)
    groups, products = leaves[:1], [np.empty((0, 2), np.int64)]
    for entries, which in leaves[1:]:
        left, left_which = groups[-1]
        if max(len(left), len(entries)) <= most:
            example, merged = distinct([left_which, which], n)
            if len(example) <= most:
                products.append(
                    np.column_stack([left[left_which[example]], entries[which[example]]])
                )
                groups[-1] = (free + classes * np.arange(len(example)), merged)
                free += classes * len(example)
                continue
        groups.append((entries, which))
    records = np.empty((n, len(groups)), np.uint32)
    for t, (entries, which) in enumerate(groups):
        records[:, t] = entries[which]
    return np.vstack(products), records


def _stack(arrays: list[Floats]) -> Floats:
    """One above another, padded with zeros to the widest."""
    out = np.zeros((sum(map(len, arrays)), max(array.shape[1] for array in arrays)))
    row = 0
    for array in arrays:
        out[row : row + len(array), : array.shape[1]] = array
        row += len(array)
    return out
