"""Pairs the classes of groups that share no item parameter.

With `c ~ sex` and every item `~ sex | c`, each sex has a latent class model of its own. The
likelihood is then the same whichever women's class shares a number with a given men's class, so a
search pairs them at random. Here they are paired by profile.
"""

from collections.abc import Sequence
from math import lgamma

import numpy as np

from causalca.arrays import Floats, Ints, distinct
from causalca.classes.binding import Bound
from causalca.classes.profiles import best_match, profile_units, profiles
from causalca.engine.family import Family
from causalca.engine.likelihood import Pseudocounts
from causalca.engine.logit import Block
from causalca.engine.newton import maximise
from causalca.errors import EstimationError
from causalca.model.terms import columns_of

_MOST_GROUPS = 100


def paired_by_profile(
    bound: Bound, theta: Floats, counts: Floats, prior: Sequence[Pseudocounts]
) -> Floats:
    """The maximum at which each group's classes are in the order of the largest group's.

    Parameters that the groups share, such as a slope in `c ~ sex + age`, can favour another
    pairing. That one stays if its lead in log-likelihood is more than BIC's price of a parameter
    plus the log of the number of pairings that it was picked from.
    """
    model, (name,) = bound.model, bound.model.spec.names
    by_item = [columns_of(model.spec.terms(item, by_class=True)) for item in model.spec.items]
    columns = [column for column in by_item[0] if all(column in each for each in by_item)]
    if not columns:
        return theta
    codes = [bound.columns[column].codes[bound.example] for column in columns]
    examples, group = distinct(codes, len(counts))
    sizes = np.bincount(group, counts)
    if len(examples) > _MOST_GROUPS or not sizes.all():
        return theta

    values = [profiles(bound, theta, name, counts * (group == g))[0] for g in range(len(sizes))]
    largest, units = values[sizes.argmax()], profile_units(model, name)
    orders = [best_match((largest[:, None] - each) / units) for each in values]
    if all(order == sorted(order) for order in orders):
        return theta

    start = _joined(bound, [model.reorder(theta, name, order) for order in orders], group)
    try:
        paired = maximise(lambda t: bound.likelihood.point(t, counts, prior), start, counts)
    except EstimationError:  # a variance that the groups share rules this pairing out
        return theta
    lead = bound.likelihood.point(theta, counts, prior, scores=False).value - paired.point.value
    log_pairings = (len(sizes) - 1) * lgamma(model.classes[name] + 1)
    return paired.theta if lead < np.log(max(counts.sum(), 10)) / 2 + log_pairings else theta


def _joined(bound: Bound, thetas: Sequence[Floats], group: Ints) -> Floats:
    """Parameters whose linear predictors in group g are those of `thetas[g]`, by least squares."""
    size, (membership,), (items,) = len(bound.model), bound.memberships, bound.items
    blocks = [(membership.block, membership.unit), *zip(items.blocks, items.units, strict=True)]
    # The last row and column collect the terms that have no parameter, whose index is -1.
    gram, moments = np.zeros((size + 1, size + 1)), np.zeros(size + 1)
    for g, theta in enumerate(thetas):
        padded = np.append(theta, 0.0)
        for block, unit in blocks:
            design = block.design[np.unique(unit[group == g])]
            products = (design.T @ design / len(design))[np.ix_(block.column, block.column)]
            products *= _overlap(block)[np.ix_(block.feature, block.feature)]
            for index in block.index:
                np.add.at(gram, np.ix_(index, index), products)
                np.add.at(moments, index, products @ padded[index])
    return np.linalg.lstsq(gram[:size, :size], moments[:size])[0]


def _overlap(block: Family) -> Floats:
    """How far two features move the same logits, as an ordinal item's rank and intercepts do."""
    if isinstance(block, Block):
        centred = block.features - block.features.mean(0)
        return centred.T @ centred
    return np.eye(len(block.features))
