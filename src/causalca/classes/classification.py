"""Step two: the assigned classes W, and the classification errors D[k, s] = P(W = s | X = k)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from causalca.arrays import Floats, Ints, Mask, distinct, group_sums
from causalca.classes.binding import observing
from causalca.classes.drawing import draw_answers
from causalca.classes.step import Step
from causalca.data.columns import Column
from causalca.data.sample import Sample
from causalca.engine.factors import Items
from causalca.engine.runtime import Once, in_threads
from causalca.errors import EstimationError
from causalca.inference.estimates import square_root
from causalca.inference.sandwich import Sandwich, Stage

_ENUMERATED = 3_000_000  # groups times response patterns, beyond which patterns are sampled
_UNINFORMATIVE = 0.03  # a singular value of D whose inverse would swamp everyone else
_DRAWS = 2000
_BINS = 256  # of the continuous covariates with DIF, for the model-implied D


@dataclass(frozen=True, eq=False)
class Classification:
    step: Step
    assignment: str
    assigned: Floats  # (step one's records, classes)
    group: Ints  # of each record: those in a group share a D
    errors: Floats  # (groups, classes, classes)
    # The stage that D depends on, and D's derivatives in its parameters.
    source: Callable[[], tuple[Stage, Floats]]
    # With a model-implied D: the model's class probabilities for each group, and their derivatives.
    prior: Floats | None = None
    prior_slopes: Callable[[Ints], Floats] | None = None

    @cached_property
    def inverse(self) -> Floats:
        """Rows of W times this, plus the prior times `_unseen`, are the BCH weights."""
        if self.prior is not None:
            return _contrast_inverse(self.errors)[0]
        scaled = self.errors / np.maximum(self.errors.max(1, keepdims=True), 1e-300)
        if np.linalg.svd(scaled, compute_uv=False).min() < 1e-6:
            raise EstimationError(
                f"The classes of '{self.step.model.spec.names[0]}' cannot be told apart in some "
                "group of people, so BCH cannot invert their classification errors. Use "
                "proportional assignment, method='two-step', or fewer classes."
            )
        return np.linalg.inv(self.errors)

    def bch(self) -> Floats:
        weights = np.einsum("rs,rsk->rk", self.assigned, self.inverse[self.group])
        if self.prior is None:
            return weights
        return weights + np.einsum("gk,gks->gs", self.prior, self._unseen)[self.group]

    @cached_property
    def _unseen(self) -> Floats:
        """What a group's items cannot tell about its classes, so the model must."""
        return np.eye(self.errors.shape[1]) - self.errors @ self.inverse

    def bch_cross(self, products: Floats) -> dict[Stage, Floats]:
        """The derivative of sum_i sum_s B[i, s] t[i, s], for BCH weights B, through D.

        `products`[g, k, s] is the sum over group g of B[i, k] t[i, s].
        """
        stage, slopes = self.source()
        through = np.einsum("gksb,gts->gktb", products, self.inverse)
        cross = -np.tensordot(through, slopes, ((0, 1, 2), (0, 1, 2)))
        if self.prior_slopes and len(weak := np.flatnonzero(_contrast_inverse(self.errors)[1])):
            pulls = self._unseen[weak] @ products[weak].sum(1)
            cross += np.tensordot(pulls, self.prior_slopes(weak), ((0, 1), (0, 1)))
        return {stage: cross}

    def weights_cross(self, pull: Floats) -> dict[Stage, Floats]:
        """How sum_r B[r] @ pull[r] moves with D, for `pull` (records, classes, terms)."""
        products = [
            group_sums(self.group, weights[:, None, None] * pull, len(self.errors))
            for weights in self.bch().T
        ]
        return self.bch_cross(np.stack(products, 1))

    def rule_cross(self, pull: Floats, sample: Sample) -> dict[Stage, Floats]:
        """How sum_r W[r] @ pull[r] moves with step one, for `pull` (records, classes, terms)."""
        step, likelihood = self.step, self.step.bound.likelihood
        parts = likelihood.chunks(np.arange(len(pull)))
        slopes = ((r, likelihood.posterior_slopes(step.theta, r)) for r in parts)
        if self.assignment == "proportional":
            each = [np.tensordot(pull[r], own, ((0, 1), (2, 0))) for r, own in slopes]
            return {step.stage: np.add.reduce(each)}
        # The modal class jumps, so it has no derivative. Regress the jumps on draws of step one's
        # parameters instead, and keep what the regression leaves as noise.
        size = len(step.theta)
        root = square_root(Sandwich([step.stage], sample).covariance({step.stage: np.eye(size)}))
        normal = np.random.default_rng(0).standard_normal((_DRAWS + 4 * size, size))
        normal = np.linalg.qr(normal - normal.mean(0)).Q * np.sqrt(len(normal))
        jumps = np.zeros((len(normal), pull.shape[2]))
        for r, own in slopes:
            # Each posterior moves in proportion to the draw. Moving its logarithm instead would
            # send one that is near 0, and so has a huge standard error there, all the way to 1.
            posterior, moves = step.posteriors[0][r], own.transpose(2, 0, 1) @ root
            top = np.arange(len(r)), posterior.argmax(1)
            gaps, moves = posterior - posterior[top][:, None], moves - moves[top][:, None]
            for i in np.flatnonzero((gaps + 4 * np.linalg.norm(moves, axis=2) > 0).any(1)):
                jumps += pull[r[i], (gaps[i] + normal @ moves[i].T).argmax(1)]
        explained = jumps.T @ normal / len(normal)
        rest = jumps - jumps.mean(0) - normal @ explained.T
        unit = np.eye(len(explained))
        noise = Stage(lambda _: 0 * unit[0], step.weights, unit, noise=rest.T @ rest / len(rest))
        return {step.stage: explained @ np.linalg.pinv(root, 1e-6, hermitian=True), noise: unit}


def _contrast_inverse(errors: Floats) -> tuple[Floats, Mask]:
    """D inverted among differences between classes, without those that it barely shows.

    Also says which groups have such a difference.
    """
    centre = np.eye(errors.shape[1]) - 1 / errors.shape[1]
    left, values, right = np.linalg.svd(centre @ errors @ centre)
    shown = values > _UNINFORMATIVE
    inverse = (
        right.swapaxes(1, 2) * (shown / np.maximum(values, 1e-300))[:, None]
    ) @ left.swapaxes(1, 2)
    return inverse, shown.sum(1) < errors.shape[1] - 1


def assign(posterior: Floats, assignment: str) -> Floats:
    """W, with the classes on the last axis. People exactly between classes are shared."""
    if assignment == "proportional":
        return posterior
    top = posterior >= posterior.max(-1, keepdims=True) * (1 - 1e-7)
    return top / top.sum(-1, keepdims=True)


def classify(
    step: Step, sample: Sample, assignment: str, implied: bool, corrected: bool
) -> Classification:
    """D is the model's for each person if `implied`, else observed for each covariate pattern.

    Unless it is `corrected`, a method takes D to be the identity.
    """
    if not corrected:
        assigned = assign(step.posteriors[0], assignment)
        group, errors = np.zeros(len(assigned), np.int64), np.eye(assigned.shape[1])[None]
        still = np.zeros((*errors.shape, len(step.theta)))
        return Classification(
            step, assignment, assigned, group, errors, lambda: (step.stage, still)
        )
    return _implied(step, sample, assignment) if implied else _observed(step, assignment)


def _observed(step: Step, assignment: str) -> Classification:
    bound, (posterior,) = step.bound, step.posteriors
    codes = [bound.columns[name].codes[bound.example] for name in step.model.spec.covariates]
    examples, group = distinct(codes, len(posterior))
    assigned, groups, classes = assign(posterior, assignment), len(examples), posterior.shape[1]
    weighted = posterior * step.counts[:, None]
    table = group_sums(group, weighted[:, :, None] * assigned[:, None], groups)
    table[table.sum(2) == 0] += np.tile(np.eye(classes), (groups, 1, 1))[table.sum(2) == 0]
    sizes = table.sum(2, keepdims=True)
    errors = table / sizes

    def terms(rows: Ints) -> Floats:
        r = bound.record[rows]
        out = np.zeros((len(rows), groups, classes, classes))
        gap = assigned[r, None] - errors[group[r]]
        out[np.arange(len(rows)), group[r]] = posterior[r, :, None] * gap
        return out.reshape(len(rows), -1)

    def part(r: Ints) -> Floats:
        # The assignment rule is held fixed: any fixed rule is valid with its own D.
        slopes = bound.likelihood.posterior_slopes(step.theta, r)
        gap = (assigned[r, None] - errors[group[r]]) * step.counts[r, None, None]
        return (slopes @ gap.transpose(1, 0, 2)).transpose(0, 2, 1)

    def stage() -> tuple[Stage, Floats]:
        cross = np.zeros((*errors.shape, len(step.theta)))
        for g in range(groups):
            cross[g] = sum(in_threads(part, bound.likelihood.chunks(np.flatnonzero(group == g))))
        inverse = np.diag(1 / np.broadcast_to(sizes, errors.shape).ravel())
        own = Stage(
            terms, step.weights, inverse, lambda: {step.stage: cross.reshape(errors.size, -1)}
        )
        return own, np.eye(errors.size).reshape(*errors.shape, -1)

    return Classification(step, assignment, assigned, group, errors, Once(stage))


def _implied(step: Step, sample: Sample, assignment: str) -> Classification:
    """D from the model, for each combination of DIF covariates and of items answered."""
    bound, model, (items,) = step.bound, step.model, step.bound.items
    theta, records = np.append(step.theta, 0.0), np.arange(len(bound.example))
    equations = model.measurements[model.spec.names[0]]
    names = list(dict.fromkeys(name for equation in equations for name in equation.columns))
    answered = sample.observed(model.spec.items)[:, bound.example].astype(np.int64)
    fine = sum(len(bound.columns[name].values) > _BINS for name in names)
    bins = [
        _bin(bound.columns[name], bound.example, round(_BINS ** (1 / max(fine, 1))))
        for name in names
    ]
    group = distinct([*bins, *answered], len(records))[1]
    # A member from the middle of each group stands for it.
    order = np.lexsort([*(bound.columns[name].codes[bound.example] for name in names), group])
    count = np.bincount(group)
    example = order[count.cumsum() - count + count // 2]

    # The rule may use only what D is computed by, so each group shares one prior.
    (membership,) = bound.memberships
    priors = np.exp(membership.block.table(theta, membership.unit)[0][0].T)
    prior = group_sums(group, priors, len(example)) / count[:, None]
    if assignment == "modal":  # an extreme prior would leave a class unassigned, and D singular
        prior[:] = step.counts @ priors / step.counts.sum()
    parts = bound.likelihood.chunks(records, scores=False)
    log = np.hstack([items.evaluate(theta, part, False)[0] for part in parts]).T
    assigned = assign(_normalised(log + np.log(prior[group]), -1), assignment)

    classes, patterns = prior.shape[1], prod(len(block.features) for block in items.blocks)
    exact = len(model.categories) == len(model.responses)
    exact &= patterns <= 256 or patterns * len(example) <= _ENUMERATED
    size = patterns if exact else classes * int(np.clip(_ENUMERATED // 8 // len(example), 64, 8192))

    def part(groups: slice, scores: bool) -> Floats:
        responses = _responses(step, example[groups], size, exact, groups.start)
        log, score = responses.evaluate(theta, np.arange(len(responses.codes[0])), scores)
        log = log.reshape(classes, -1, size)
        rule = assign(
            _normalised(log.transpose(1, 2, 0) + np.log(prior[groups, None]), -1), assignment
        )
        # Sampled patterns come from the classes in equal numbers, and are weighted back.
        mass = _normalised(log if exact else np.log(_normalised(log, 0) + 1e-300), -1)
        errors = np.einsum("kgm,gms->gks", mass, rule)
        if not scores:
            return errors
        gap = mass[..., None] * (rule - errors.transpose(1, 0, 2)[:, :, None])
        local = score.reshape(classes, -1, *log.shape[1:]).transpose(0, 2, 1, 3) @ gap
        slopes = np.zeros((*errors.shape, len(theta)))
        for k in range(classes):
            slopes[:, k][..., items.index[k]] = local[k].transpose(0, 2, 1)
        return slopes[..., :-1]

    width = max(1, 500_000 // (size * items.index.size))
    tasks = [slice(first, first + width) for first in range(0, len(example), width)]

    def each(scores: bool) -> Floats:
        return np.concatenate(list(in_threads(lambda groups: part(groups, scores), tasks)))

    # Where the items say too little, BCH leans on each person's own prior, so those groups split.
    errors = each(scores=False)
    split = np.where(_contrast_inverse(errors)[1][group], membership.unit, -1)
    member, finer = distinct([group, split], len(records))

    def prior_slopes(groups: Ints) -> Floats:
        local = membership.block.means(theta, membership.unit[member[groups]])[1]
        return membership.block.spread_out(local, len(step.theta))[0].transpose(2, 0, 1)

    source = Once(lambda: (step.stage, each(scores=True)[group[member]]))
    own = errors[group[member]]
    return Classification(
        step, assignment, assigned, finer, own, source, priors[member], prior_slopes
    )


def _responses(step: Step, records: Ints, size: int, exact: bool, seed: int) -> Items:
    """`size` response patterns for each record, with its covariates and its missing items."""
    bound, rng, theta = step.bound, np.random.default_rng(seed), np.append(step.theta, 0.0)
    pattern, rows = np.tile(np.arange(size), len(records)), bound.example[records].repeat(size)
    responses, parts = bound.responses(), []
    cells = np.unravel_index(pattern, [len(r[0].cells) for r in responses]) if exact else ()
    for b, (equation, block, unit, _) in enumerate(responses):
        unit, blank = unit[records].repeat(size), -1 if len(equation.cells) else np.nan
        if exact:
            drawn = list(equation.cells[cells[b]].T)
        else:
            drawn = draw_answers(equation, block, theta, unit, pattern % len(block.index), rng)
        seen = (bound.columns[item].codes[rows] >= 0 for item in equation.responses)
        given = [np.where(*pair, blank) for pair in zip(seen, drawn, strict=True)]
        block, code = observing(step.model, equation, block.design, given)
        parts.append((block, unit, code))
    return Items((0,), *zip(*parts, strict=True))


def _bin(column: Column, rows: Ints, bins: int) -> Ints:
    values = len(column.values)
    return column.codes[rows] * bins // values if values > _BINS else column.codes[rows]


def _normalised(log: Floats, axis: int) -> Floats:
    values = np.exp(log - log.max(axis, keepdims=True))
    return values / values.sum(axis, keepdims=True)
