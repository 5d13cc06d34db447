"""A norm penalty as second-order cones, for the primal-dual method of `fixed_weights.py`.

Each of its norms is a t, with Σ_g u[m, g] ≤ t and ‖v[m, g]‖ ≤ u[m, g]. The multiplier π[m] of a sum
is also the head of its cones' dual vectors, and Σπ is the penalty's slope in t. Eliminating u and
t leaves an equation in x alone.
"""

import math
from typing import NamedTuple

import numpy as np

from kerneldro.balls.base import NormPenalty
from kerneldro.checks import Array
from kerneldro.numerics.rows import Root, joined, row_lengths
from kerneldro.solvers.barrier.smoothing import Kinks, flattened_root
from kerneldro.solvers.penalty import Penalty


class Change(NamedTuple):
    """A cone's head is its first entry. The sums' slacks are t − Σu."""

    primal: Array
    dual: Array
    slacks: Array

    def moved(self, change: "Change", length: float) -> "Change":
        return Change(*(a + length * b for a, b in zip(self, change, strict=True)))

    @property
    def masses(self) -> Array:
        return self.dual[:, 0, 0]

    def complementarity(self) -> float:
        return float(np.vdot(self.primal, self.dual) + self.masses.dot(self.slacks))


class PenaltyCones:
    def __init__(self, penalty: Penalty, x: Array, mu: float, others: int) -> None:
        """Start near the central path, beside this many other constraints."""
        self._power, slope = penalty.power, 1.0
        if penalty.power == 2:
            slope = 2 * math.sqrt(mu * cone_count(penalty) + penalty.at(x))
        self.norms = [NormCones(each, x, mu / slope, others) for each in penalty.norms]
        slope = penalty.power * sum(each.top for each in self.norms) ** (penalty.power - 1)
        for each in self.norms:
            each.point = each.point._replace(dual=slope * each.point.dual)
        self.count = sum(each.count for each in self.norms)

    def gradient(self) -> Array:
        return np.sum([each.gradient() for each in self.norms], axis=0)

    def linearised(self) -> list[Root]:
        roots = [each.linearised() for each in self.norms]
        #: How Σπ responds to a rise in the norms.
        self._response = 0.0
        if self._power == 2:
            self._response = 1 / (0.5 + sum(1 / each.kinks.total for each in self.norms))
            slopes = np.sum([each.kinks.weights @ each.kinks.jacobian for each in self.norms], 0)
            roots.append(Root(math.sqrt(self._response) * slopes[None]))
        return roots

    def aim(self, mu: float, predictor: list[Change] | None) -> Array:
        """Aim at products of μ. Returns what that adds to the gradient, if x stays."""
        for place, each in enumerate(self.norms):
            each.aim(mu, predictor[place] if predictor else None)
        added = self._response * sum(each.kinks.weights.dot(each.excess) for each in self.norms)
        return np.sum([each.pull(added) for each in self.norms], axis=0)

    def changes(self, step: Array) -> list[Change]:
        added = self._response and self._response * sum(
            each.kinks.weights.dot(each.excess + each.kinks.jacobian @ step) for each in self.norms
        )
        return [each.change(step, added) for each in self.norms]


def cone_count(penalty: Penalty) -> int:
    return sum(each.slopes.offset[..., 0].size for each in penalty.norms)


class NormCones:
    def __init__(self, penalty: NormPenalty, x: Array, mu: float, others: int) -> None:
        self._penalty, self._rows = penalty, penalty.slopes.rows
        vectors = penalty.slopes.at(x)
        sums, groups, length = vectors.shape
        #: A curved cone counts as many constraints, or iterates would hug its boundary.
        self._weight = max(1.0, others / 20 / (sums * groups)) if length > 1 else 1.0
        self.count, room = self._weight * sums * groups + sums, self._weight * mu * sums
        heads = room / 2 + np.hypot(room / 2, row_lengths(vectors))
        self.top = float(heads.sum(axis=1).max()) + mu * sums
        primal = np.concatenate([heads[..., None], vectors], axis=2)
        dual = _mirrored(primal) / (sums * heads[..., None])
        self.point = Change(primal, dual, self.top - heads.sum(axis=1))

    def gradient(self) -> Array:
        return -self._rows.total(self.point.dual[..., 1:].ravel())

    def linearised(self) -> Root:
        """Find the Nesterov-Todd scaling, and give the curvature that the penalty adds."""
        primal, dual, slacks = self.point
        sizes = self._sizes = [_cone_norms(each)[..., None] for each in (primal, dual)]
        self._units = unit_primal, unit_dual = primal / sizes[0], dual / sizes[1]
        cosh = np.maximum(np.vecdot(unit_primal, unit_dual), 1)[..., None]
        self._w = w = (unit_primal + _mirrored(unit_dual)) / np.sqrt(2 + 2 * cosh)
        self._beta = np.sqrt(sizes[0] / sizes[1])
        self._scaled = _boost(w, dual, 1) * self._beta
        stretch, lengths = 2 * w[..., :1] ** 2 - 1, row_lengths(w[..., 1:])[..., None]
        self._axes = w[..., 1:] / np.maximum(lengths, 1e-300)
        self._across, self._along = self._beta**-2, self._beta**-2 / stretch
        self._give, self._tilt = (
            (self._beta**2 / stretch)[..., 0],
            2 * w[..., :1] * w[..., 1:] / stretch,
        )
        response = 1 / (slacks / self.point.masses + self._give.sum(axis=1))
        self.kinks = Kinks(response, self._penalty.by_sum(self._tilt))
        curved = flattened_root(
            self._penalty, self._axes, self._across[..., 0], self._along[..., 0]
        )
        return joined(self._rows.shape[1], curved, self.kinks.root())

    def aim(self, mu: float, predictor: Change | None) -> None:
        point, w = self.point, self._w
        self._products = mu - point.masses * point.slacks
        self._pull = -point.dual
        if mu or predictor is not None:
            products = np.zeros(w.shape)
            if predictor is not None:
                self._products -= predictor.masses * predictor.slacks
                undone = _boost(w, predictor.primal, -1)
                products -= _jordan(undone, _boost(w, predictor.dual, 1))
            products[..., 0] += self._weight * mu
            self._pull += _boost(w, self._divided(products), -1) / self._beta
        self.excess = self._products / point.masses + (self._pull[..., 0] * self._give).sum(axis=1)

    def pull(self, added: float) -> Array:
        """`added` is the change in Σπ."""
        heads = self._pull[..., 0] - self._shift(self.excess, added)[:, None]
        return -self._rows.total((self._pull[..., 1:] + self._tilt * heads[..., None]).ravel())

    def change(self, step: Array, added: float) -> Change:
        vectors = (self._rows @ step).reshape(self._axes.shape)
        rises = np.vecdot(self._tilt, vectors)
        masses = self._shift(rises.sum(axis=1) + self.excess, added)
        heads = self._pull[..., 0] - masses[:, None]
        along = self._axes * np.vecdot(self._axes, vectors)[..., None]
        primal, dual = np.empty((2, *self._w.shape))
        primal[..., 0], primal[..., 1:] = rises + heads * self._give, vectors
        dual[..., 0] = masses[:, None]
        dual[..., 1:] = self._pull[..., 1:] + self._tilt * heads[..., None]
        dual[..., 1:] -= self._across * (vectors - along) + self._along * along
        return Change(
            primal, dual, (self._products - self.point.slacks * masses) / self.point.masses
        )

    def steepest(self, change: Change) -> float:
        """1 over the longest step that stays inside."""
        rates = [-change.masses / self.point.masses, -change.slacks / self.point.slacks]
        for unit, size, moving in zip(self._units, self._sizes, change, strict=False):
            seen = _boost(unit, moving / size, -1)
            rates.append(row_lengths(seen[..., 1:]) - seen[..., 0])
        return float(max(each.max() for each in rates))

    def multipliers(self) -> tuple[Array, Array]:
        """Each sum's share, and each norm's dual vector."""
        dual = self.point.dual
        return self.point.masses / self.point.masses.sum(), -dual[..., 1:] / dual[..., :1]

    def _shift(self, rises: Array, added: float) -> Array:
        shifts = self.kinks.shift(rises) if len(rises) > 1 else 0.0
        return shifts + added * self.kinks.weights

    def _divided(self, products: Array) -> Array:
        """The y whose Jordan product with the scaled point is `products`."""
        scaled = self._scaled
        head = np.vecdot(_mirrored(scaled), products)[..., None] / self._sizes[0] / self._sizes[1]
        result = (products - head * scaled) / scaled[..., :1]
        result[..., :1] = head
        return result


def _cone_norms(cones: Array) -> Array:
    lengths = row_lengths(cones[..., 1:])
    return np.sqrt((cones[..., 0] - lengths) * (cones[..., 0] + lengths))


def _mirrored(cones: Array) -> Array:
    mirrored = -cones
    mirrored[..., 0] = cones[..., 0]
    return mirrored


def _jordan(a: Array, b: Array) -> Array:
    product = a[..., :1] * b + b[..., :1] * a
    product[..., 0] = np.vecdot(a, b)
    return product


def _boost(w: Array, cones: Array, sign: int) -> Array:
    """The hyperbolic rotation that takes (1, 0) to w, or its inverse."""
    along = sign * np.vecdot(w[..., 1:], cones[..., 1:])
    result = cones + (sign * (cones[..., 0] + along / (1 + w[..., 0])))[..., None] * w
    result[..., 0] = w[..., 0] * cones[..., 0] + along
    return result
