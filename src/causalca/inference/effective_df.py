"""Degrees of freedom for each estimate, when it rests on few or unequal clusters.

The working model is that of Imbens and Kolesar (2016): the total of cluster g is normal with
covariance S_g (1 + rho (n_g - 1)), where S_g is its covariance if people were independent, n_g is
its size, and the intraclass correlation rho is estimated for each contrast. The sandwich variance
is then a weighted sum of chi-squares, and the degrees of freedom are those of the t distribution
(or of Hotelling's) that has the 5% point which this sum calls for.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special
lazy from scipy import optimize

from causalca.arrays import Floats, Ints

_ALPHA = 0.05
_NORMAL = float(special.ndtri(1 - _ALPHA / 2))
AMPLE = 1e6  # degrees of freedom that are as good as infinite
_LEAST_SEEN = 0.05  # of a variance; no correction recovers more from residuals that are all but 0
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(24)
_ANGLES = (_NODES + 1) * np.pi / 4
_DRAWS = 2000


def whitening(covariance: Floats) -> Floats:
    """B (size, rank) with B' covariance B = I."""
    values, vectors = np.linalg.eigh(covariance)
    varies = values > max(1e-8 * values.max(initial=0.0), 1e-200)
    return vectors[:, varies] / np.sqrt(values[varies])


def standardising(covariance: Floats) -> Floats:
    """`whitening`, for values whose units may differ by any factor."""
    sd = np.sqrt(np.where(covariance.diagonal() > 1e-200, covariance.diagonal(), np.inf))
    return whitening(covariance / sd / sd[:, None]) / sd[:, None]


def shortfall(leverages: Floats, variances: Floats, centring: Floats, others: int) -> Floats:
    """I less the expectation of the plain sandwich, where the true variance is I.

    It is sum_gh Q_gh (H_g S_h + S_h H_g' - H_g H_h'), which is 0 if the clusters of each stratum
    are alike. H and S are (clusters, size, size), and `others` more clusters share what is left.
    """
    if others:
        identity = np.eye(leverages.shape[1])
        leverages = leverages - (identity - leverages.sum(0)) / others
        variances = variances - (identity - variances.sum(0)) / others
    centred = np.tensordot(centring, leverages, 1)
    half = np.tensordot(centred, variances - leverages / 2, ((0, 2), (0, 2)))
    return half + half.T


def undoing(lost: Floats) -> Floats:
    """(I - lost)^(-1/2), which never makes a variance smaller."""
    values, vectors = np.linalg.eigh(lost)
    return (vectors / np.sqrt(np.clip(1 - values, _LEAST_SEEN, 1))) @ vectors.T


class _WorkingModel(NamedTuple):
    """For a batch of sets of q contrasts, whose estimated covariance is sum_g x_g x_g' + steady."""

    residuals: Floats  # the covariance of the x_g: (batch, clusters, q, clusters, q)
    steady: Floats  # (batch, q, q)
    variance: Floats  # of the contrasts themselves: (batch, q, q)

    def expected_trace(self) -> Floats:
        return np.einsum("bgqgq->b", self.residuals) + np.einsum("bqq->b", self.steady)


@dataclass(frozen=True, eq=False)
class ClusterShares:
    """Some values as combinations of coordinates whose variance, for independent people, is I."""

    loadings: Floats  # (values, coordinates)
    sandwich: Floats  # the values' estimated covariance, or its diagonal
    chance: Floats  # (values,) what differences between people add to the sum of squared shares
    shares: Floats  # S_g: (clusters, coordinates, coordinates); other clusters hold the rest of I
    sizes: Floats  # of those clusters, and last of a typical other one
    centring: Floats  # Q of `shortfall`
    correction: Floats  # (coordinates, coordinates), as `undoing` gives it

    def map(self, jacobian: Floats) -> ClusterShares:
        parts = jacobian**2 * (self.loadings**2).sum(1)
        parts = parts / np.maximum(parts.sum(1, keepdims=True), 1e-300)
        return replace(
            self,
            loadings=jacobian @ self.loadings,
            sandwich=jacobian @ self.sandwich @ jacobian.T,
            chance=parts**2 @ self.chance,
        )

    def take(self, rows: Ints) -> ClusterShares:
        sandwich = self.sandwich[np.ix_(*[rows] * self.sandwich.ndim)]
        return replace(
            self, loadings=self.loadings[rows], sandwich=sandwich, chance=self.chance[rows]
        )

    def degrees(self, variances: Floats) -> Floats:
        """For each value. Whatever `variances` add to the sandwich is taken as known."""
        sandwich = self.sandwich.diagonal() if self.sandwich.ndim == 2 else self.sandwich
        scale = (self.loadings**2).sum(1)
        rows = np.flatnonzero((scale > 1e-200) & np.isfinite(scale) & (variances > 0))
        scale = scale[rows]
        contrasts = self.loadings[rows] / np.sqrt(scale)[:, None]
        model = self._fitted(contrasts[:, None], sandwich[rows] / scale)
        known = np.maximum(variances[rows] - sandwich[rows], 0) / scale
        total = model.variance[:, 0, 0] + known
        weights = np.linalg.eigvalsh(model.residuals[:, :, 0, :, 0]).clip(0) / total[:, None]
        critical = _critical_t(weights, (model.steady[:, 0, 0].clip(0) + known) / total)
        found = special.stdtridf(1 - _ALPHA / 2, np.maximum(critical, _NORMAL * (1 + 1 / AMPLE)))
        degrees = np.full(len(variances), AMPLE)
        degrees[rows] = _without_chance(found, self.chance[rows])
        return degrees

    def joint_degrees(self, values: Floats, covariance: Floats) -> float:
        """Hotelling's, for the test that the values are all 0. `covariance` has full rank."""
        q, basis = len(values), standardising(self.loadings @ self.loadings.T)
        if q == 1:
            return float(self.degrees(covariance.diagonal())[0])
        if basis.shape[1] < q:  # some of them vary only by what was added to the sandwich
            return float(self.degrees(covariance.diagonal()).min())
        # Axes and an order that the data fix, so that labels and row order do not move the draws.
        basis = basis @ np.linalg.eigh(basis.T @ covariance @ basis).eigenvectors
        basis = basis * np.where(values @ basis < 0, -1, 1)
        sandwich = basis.T @ self.sandwich @ basis
        model = self._fitted((basis.T @ self.loadings)[None], np.trace(sandwich)[None])
        order = np.argsort(np.einsum("gqgq->g", model.residuals[0]).round(9), kind="stable")
        order = order[np.argsort(np.einsum("grr->g", self.shares)[order].round(6), kind="stable")]
        residuals = model.residuals[0][order][:, :, order].reshape(len(order) * q, -1)
        added, axes = np.linalg.eigh(basis.T @ covariance @ basis - sandwich)
        known = (axes * added.clip(0)) @ axes.T
        critical = _critical_wald(residuals, model.steady[0] + known, model.variance[0] + known)

        def excess(denominator: float) -> float:
            f = critical * denominator / (q * (denominator + q - 1))
            return special.fdtrc(q, denominator, f) - _ALPHA

        if excess(AMPLE) >= 0:
            return AMPLE
        denominator = optimize.brentq(excess, 1e-3, AMPLE)
        return float(_without_chance(denominator + q - 1, self.chance.mean()))

    def _fitted(self, contrasts: Floats, observed: Floats) -> _WorkingModel:
        """At the rho that the `observed` trace of the sandwich suggests. (batch, q, coordinates).

        A sandwich that is small by chance would also make rho small, and so narrow the interval
        twice. Hence rho is set one standard error above its estimate.
        """
        independent = self._working_model(contrasts, np.ones_like(self.sizes))
        identical = self._working_model(contrasts, self.sizes)
        least, most = independent.expected_trace(), identical.expected_trace()
        se = np.sqrt(2 * (independent.residuals**2).sum((1, 2, 3, 4)))
        rho = np.clip((observed + se - least) / np.maximum(most - least, 1e-12), 0, 1)
        return _WorkingModel._make(
            low + np.einsum("b,b...->b...", rho, high - low)
            for low, high in zip(independent, identical, strict=True)
        )

    def _working_model(self, contrasts: Floats, effects: Floats) -> _WorkingModel:
        """`effects` are the clusters' design effects d_g = 1 + rho (n_g - 1).

        With Omega = sum_g d_g S_g, the residual totals e_g = u_g - S_g U have the covariance
        Cov(e_g, e_h) = [g = h] d_g S_g - (d_g + d_h) S_g S_h + S_g Omega S_h.
        """
        (batch, q, size), clusters = contrasts.shape, len(self.shares)
        rest = effects[-1] * (np.eye(size) - self.shares.sum(0))
        omega = np.tensordot(effects[:-1], self.shares, 1) + rest
        corrected = contrasts @ self.correction
        pulls = np.tensordot(corrected, self.shares, (2, 1)).swapaxes(1, 2)
        flat, each = pulls.reshape(batch, clusters * q, size), effects[:-1].repeat(q)
        covariance = flat @ omega @ flat.mT - (each[:, None] + each) * (flat @ flat.mT)
        covariance = covariance.reshape(batch, clusters, q, clusters, q)
        own = np.einsum("g,bgps,bqs->gbpq", effects[:-1], pulls, corrected)
        covariance[:, np.arange(clusters), :, np.arange(clusters)] += own
        values, vectors = np.linalg.eigh(self.centring)
        root = (vectors * np.sqrt(np.where(values > 1e-9, values, 0))) @ vectors.T
        centred = np.einsum("ag,bgphq,hc->bapcq", root, covariance, root, optimize=True)
        return _WorkingModel(
            centred, corrected @ rest @ corrected.mT, contrasts @ omega @ contrasts.mT
        )


@dataclass(frozen=True, eq=False)
class SavedDegrees:
    """Each value's degrees of freedom, which is all that a saved fit keeps of its clusters.

    A combination of values gets the fewest among them.
    """

    values: Floats

    def map(self, jacobian: Floats) -> SavedDegrees:
        return SavedDegrees(np.where(jacobian != 0, self.values, AMPLE).min(1, initial=AMPLE))

    def take(self, rows: Ints) -> SavedDegrees:
        return SavedDegrees(self.values[rows])

    def degrees(self, variances: Floats) -> Floats:
        return self.values

    def joint_degrees(self, values: Floats, covariance: Floats) -> float:
        return float(self.values.min())


def _critical_t(weights: Floats, steady: Floats) -> Floats:
    """For each row, the 5% point of |Z| / sqrt(sum_j weights_j chi2_1 + steady).

    Satterthwaite's approximation is too cautious when a few clusters dominate: 3 treated clusters
    of 40 cover 97%. The exact point leaves no room for totals that are skewed, or that vary more in
    the small arm, and then covers 93%. This is the geometric mean of the two.
    """
    mean = np.maximum(weights.sum(1) + steady, 1e-12)
    degrees = mean**2 / np.maximum((weights**2).sum(1), mean**2 / AMPLE)
    satterthwaite = special.stdtrit(degrees, 1 - _ALPHA / 2) / np.sqrt(mean)
    return np.sqrt(satterthwaite * _exact_t(weights, steady))


def _exact_t(weights: Floats, steady: Floats) -> Floats:
    """For each row, the t with P(Z^2 > t^2 (sum_j weights_j chi2_1 + steady)) = 5%.

    By Craig's (1991) formula, P(Z^2 > x) is the mean of exp(-x / (2 sin^2 a)) over 0 < a < pi / 2,
    so the probability is a mean of moment generating functions. Newton's method solves for log t.
    """
    t = _NORMAL / np.sqrt(np.maximum(weights.sum(1) + steady, 1e-12))
    for _ in range(8):
        s = t[:, None] ** 2 / np.sin(_ANGLES) ** 2
        x = s[:, :, None] * weights[:, None]
        tails = np.exp(-(np.log1p(x).sum(2) + s * steady[:, None]) / 2) * _NODE_WEIGHTS / 2
        slopes = tails * ((x / (1 + x)).sum(2) + s * steady[:, None])
        step = np.log(tails.sum(1) / _ALPHA) * tails.sum(1) / np.maximum(slopes.sum(1), 1e-12)
        t = t * np.exp(step.clip(-1, 1))
    return t


def _critical_wald(residuals: Floats, steady: Floats, variance: Floats) -> float:
    """The 5% point of z' (sum_g x_g x_g' + steady)^-1 z, where z has that `variance`.

    The x_g and the direction of z are simulated; its squared length is chi-square.
    """
    q, rng = len(variance), np.random.default_rng(0)
    ridge = 1e-9 * np.trace(variance)
    root = np.linalg.cholesky(residuals + ridge * np.eye(len(residuals)))
    x = (rng.standard_normal((_DRAWS, len(root))) @ root.T).reshape(_DRAWS, -1, q)
    directions = rng.standard_normal((_DRAWS, q, 1))
    z = np.linalg.cholesky(variance) @ (directions / np.linalg.norm(directions, axis=1)[:, None])
    ratios = (z * np.linalg.solve(x.mT @ x + steady + ridge * np.eye(q), z)).sum((1, 2))
    reach = special.chdtri(q, _ALPHA) * ratios.max()
    return optimize.brentq(lambda c: special.chdtrc(q, c / ratios).mean() - _ALPHA, 0, 2 * reach)


def _without_chance(degrees: Floats, chance: Floats | float) -> Floats:
    """The shares of e rare events alone would give e - 1 degrees of freedom, with chance = 1 / e.

    That is no feature of the design, and an unclustered analysis does not count it either.
    """
    chance = np.clip(chance, 0, 1 - 1e-9)
    return 1 / np.maximum(1 / degrees - chance / (1 - chance), 1 / AMPLE)
