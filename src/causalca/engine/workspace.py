"""The memory in which one thread runs its eight starts."""

from itertools import accumulate, pairwise
from math import prod
from typing import NamedTuple

from causalca.arrays import Floats
from causalca.engine import lanes
from causalca.engine.graph import NORMAL, SATURATED, Graph
from causalca.engine.lanes import LANES
from causalca.engine.tiles import TILE

LONGEST_STEP = 3.0  # in logits or standard deviations
MEMORY = 6  # moves that shape the next one
# The rows of Work.state. The last two start runs of MEMORY rows.
VALUE, BEST, ACCEPTED, PLAIN, LENGTH, FAILURES, PASSES, EARLIER, PACE, OWNER, SHARES = range(11)
CURVATURES = SHARES + MEMORY


class Work(NamedTuple):
    table: Floats  # the probability, or the coefficient, in each slot
    counts: Floats  # the expected count, or statistic, in each slot
    trial: Floats  # (3, parameters): the point being tried, its gradient and its EM step
    kept: Floats  # the same for the best point so far
    history: Floats  # (MEMORY, 3, parameters): recent changes in those three
    matrices: Floats  # (4, side * side), for the normal blocks
    direction: Floats
    step: Floats
    squares: Floats  # Cholesky factors, for the blocks that have no closed form
    by_class: Floats  # these three hold tiles
    by_feature: Floats
    by_unit: Floats
    factors: Floats  # one for each column of the design, or of the statistics
    state: Floats

    @classmethod
    def allocate(cls, graph: Graph) -> Work:
        blocks, p = graph.blocks, len(graph.parameters)
        squares = int((blocks["parameters"][blocks["family"] != SATURATED] ** 2).sum())
        normal = blocks["family"] == NORMAL
        width = int(blocks["features"][~normal].max())
        side = int((blocks["cells"] + blocks["columns"])[normal].max(initial=0))
        shapes = [(graph.slots,), (graph.slots,), (3, p), (3, p), (MEMORY, 3, p), (4, side * side)]
        shapes += [(n,) for n in (p, p, squares, graph.classes * TILE, width * TILE, 3 * TILE)]
        shapes += [
            (max(graph.design.shape[1], graph.statistics.shape[1]) + 3,),
            (CURVATURES + MEMORY,),
        ]
        ends = [0, *accumulate(map(prod, shapes))]
        memory, parts = lanes.zeros(ends[-1]), zip(pairwise(ends), shapes, strict=True)
        return cls(*(memory[a:b].reshape(*shape, LANES) for (a, b), shape in parts))
