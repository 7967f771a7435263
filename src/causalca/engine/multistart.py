"""The search for the highest maximum from many random starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from causalca.arrays import Floats
from causalca.engine import starts as starting
from causalca.engine.em import Stopping, climb
from causalca.engine.graph import Graph
from causalca.engine.lanes import LANES
from causalca.engine.newton import person
from causalca.engine.runtime import check_stop, in_threads, stop_flag
from causalca.engine.workspace import Work

REPLICATED = 3  # starts that must reach the best value before the default search stops
_EASY = 0.25  # the share of starts that reach the best value on a surface that is not rugged
_ROUGH = 1e-4  # a start's tolerance; the next three are multiples of it
_SAME = 50  # two log-likelihoods closer than this are one maximum
_NEAR = 3000  # a roughly converged start this close to the best may yet pass it
_FAR = 30_000
_CHANCE = 20.0  # what a class that fits only noise can gain
_WIDER = 3.0  # times the usual distance of a start from the margins
_TASK = 200_000  # the cost of a pass, summed over the rounds that one task should have


@dataclass(frozen=True, eq=False)
class Search:
    theta: Floats
    values: Floats  # where each start ended, best first
    reached: int


def search(
    graph: Graph,
    origin: Floats,
    starts: int | None,
    seed: int | np.random.Generator,
    given: Sequence[Floats] = (),
    polish: bool = True,
    pilots: Sequence[Graph] = (),
) -> Search:
    """Run `given` and `starts` random starts. By default, add more until the best is replicated.

    `origin` is any valid theta whose classes are all alike. Values lack the constant of the counts.
    Without `polish`, they may be short of their maxima by about 0.01. The starts are first tried on
    the `pilots`, which are subsamples.
    """
    rng, cost = np.random.default_rng(seed), graph.cost
    unit = person(total := graph.weights.sum())
    rough = _ROUGH * unit * max(1.0, total / 5000) ** 0.5
    rule = Stopping(rough, 1e-5 * unit, _FAR * rough, same=_SAME * rough / 4)
    batch = starts or 16 * int(np.clip(100_000 // cost, 2, 8))
    cheap = 16 * min(64, 5_000_000 // cost)
    most = starts or max(8 * batch, cheap)
    margins = starting.margins(
        pilots[0] if pilots else graph, origin[graph.parameters] - graph.shift
    )
    known = np.reshape(
        [theta[graph.parameters] - graph.shift for theta in given], (-1, len(margins))
    )
    first = starting.scattered(graph, margins, batch, rng)
    piloted = _by_pilots(graph, pilots, known, first, margins, rule) if pilots else None
    thetas, values = piloted or _run(graph, np.vstack([known, first]), rule)
    polished = np.full(len(values), piloted is not None)
    widened = False
    while True:
        rugged = starts is None and (values > values.max() - _SAME * rough).mean() < _EASY
        if rugged:
            # On a rugged surface, the highest maximum is often a class or two away from a high one.
            fresh = starting.scattered(graph, margins, min(batch, 128), rng)
            hops, heights = _run(
                graph, starting.hops(graph, thetas[values.argmax()], fresh, rng), rule
            )
            if heights.max() > values.max() + _SAME * rough:
                worst, best = values.argmin(), heights.argmax()
                thetas[worst], values[worst], polished[worst] = hops[best], heights[best], False
        # Those just below the best already count as replications, so they need no more work.
        behind = max(values.max(), -1e300) - values
        close = (behind > _SAME * rough / 2) & (behind < _NEAR * rough)
        close[values.argmax()] = values.max() > -np.inf
        if polish and len(again := np.flatnonzero(close & ~polished)):
            thetas[again], values[again] = _run(graph, thetas[again], _exact(graph))
            polished[again] = True
        reached = int((values > values.max() - _SAME * rough).sum())
        # Where noise decides between maxima, the highest often has a small class with an extreme
        # profile. Few starts near the margins lead there, so one batch starts further out.
        contested = (values > values.max() - _CHANCE * unit).sum() > reached
        widen = contested and not widened and len(values) < cheap
        settled = reached >= REPLICATED and not (rugged and len(values) < cheap)
        if len(values) >= most or (settled and not widen):
            break
        batch = min(len(values), most - len(values))
        fresh = starting.scattered(graph, margins, batch, rng)
        if widen:
            fresh, widened = margins + _WIDER * (fresh - margins), True
        more, heights = _run(graph, fresh, rule)
        thetas, values = np.vstack([thetas, more]), np.append(values, heights)
        polished = np.append(polished, np.zeros(batch, bool))
    theta = origin.copy()
    theta[graph.parameters] = thetas[values.argmax()] + graph.shift
    return Search(theta, -np.sort(-values), reached)


def nearest(graph: Graph, theta: Floats) -> Floats:
    """The maximum that EM reaches from `theta`, or `theta` itself if a variance collapses."""
    start = theta[None, graph.parameters] - graph.shift
    (end,), (value,) = _run(graph, start, _exact(graph))
    found = theta.copy()
    found[graph.parameters] = end + graph.shift
    return found if value > -np.inf else theta


def _exact(graph: Graph) -> Stopping:
    unit = person(graph.weights.sum())
    return Stopping(1e-10 * unit, 1e-11 * unit)


def _by_pilots(
    graph: Graph,
    pilots: Sequence[Graph],
    known: Floats,
    starts: Floats,
    margins: Floats,
    rule: Stopping,
) -> tuple[Floats, Floats] | None:
    """Share the starts among the pilots, and go on from each distinct maximum with all the data.

    A subsample can miss a small class, or make one up. So this gives up if a pilot has many
    maxima near its best, or if the pilots' best maxima do not all lead to the best one.
    """
    if len(starts) < 2 * len(pilots):
        return None
    parts = list(zip(pilots, np.array_split(starts, len(pilots)), strict=True))
    leaders, follows, firsts = list(known), list(range(len(known))), []
    for thetas, values in in_threads(
        lambda part: _run(*part, Stopping(1e-3, 1e-2, 3.0, same=0.03), True), parts, long=True
    ):
        order = np.argsort(-values)
        new = np.append(True, values[order[1:]] < values[order[:-1]] - 0.1)
        rivals = (values > values.max() - _CHANCE).sum()
        if not rivals or (new.cumsum() == 1).sum() < rivals / 2:
            return None
        firsts.append(len(leaders))
        follows += list(len(leaders) + new.cumsum() - 1)
        leaders += list(margins + np.nan_to_num(thetas[order[new]] - margins).clip(-8, 8))
    # They start near their maxima, so one that is far behind when another ends stays behind.
    final = rule._replace(tolerance=rule.tolerance / 100, far=10 * rule.far, horizon=0.0)
    thetas, values = _run(graph, np.array(leaders), final, together=True)
    if not values[firsts].min() > values.max() - _SAME * rule.tolerance:
        return None
    return thetas[follows], values[follows]


def _run(
    graph: Graph, starts: Floats, rule: Stopping, together: bool = False
) -> tuple[Floats, Floats]:
    """Each start's maximum, and the value there."""
    thetas, values = starts.copy(), np.empty(len(starts))

    def run(part: slice) -> None:
        climb(graph, Work.allocate(graph), thetas[part], values[part], rule, stop_flag())
        check_stop()

    # The starts of one task are compared, so the tasks must not depend on the number of threads.
    rounds = -(-len(starts) // LANES)
    each = max(-(-_TASK // graph.cost), min(rounds // 2, 2))
    tasks = (
        2 * max(rounds // (2 * each), 1)
        if rounds > 1 and rounds * graph.cost > 2500 and not together
        else 1
    )
    ends = [LANES * -(-rounds * task // tasks) for task in range(tasks + 1)]
    parts = [slice(*pair) for pair in pairwise(ends)]
    list(in_threads(run, parts, long=rounds * graph.cost > 1_000_000))
    values[starting.spurious(graph, thetas)] = -np.inf
    return thetas, values
