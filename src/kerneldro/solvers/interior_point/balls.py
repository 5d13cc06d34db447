"""Each ball's side of the Newton system: how its weights q respond to a change in the losses.

A ball bounds each point's loss by an epigraph variable: α plus its own constraints' multipliers
times their gradients. With the points' compliance c, its linearised conditions come to

    (diag(c) + D)·Δq = Ḡ·Δx + right side − E·ζ        Eᵀ·Δq − Γ·ζ = b

where ζ is the change in α and in any other multipliers that are not eliminated. So R is the inverse
of diag(c) + D, and the ball's columns are −E. Solvers apply R as two halves, `forward` and back.
"""

from typing import Any

import numpy as np

from kerneldro.balls.divergence import DivergenceBall
from kerneldro.inputs.checks import Array, Index
from kerneldro.numerics.stacks import Stackable

#: The first weights, the room between each loss and its bound, and the ball's masses and slacks.
Start = tuple[Array, Array, Array, Array]


class Weights(Stackable):
    """Fixed weights. The methods after `start` are for weights that vary."""

    varies = is_curved = False
    #: A bound on a norm starts this many spreads of the losses above that norm.
    least_price = 1.0
    #: Where its own masses and slacks lie among all.
    pairs: slice
    #: What the residuals of its own constraints add to the gap.
    residual: Array | float = 0.0

    def __init__(self, centre: Array) -> None:
        self.centre = centre

    def start(self, losses: Array, x: Array, spread: Array, deviation: Array) -> Start:
        rooms = spread[:, None] / np.maximum(losses.shape[1] * self.centre, 1e-12)
        return self.centre, rooms, losses[:, :0], losses[:, :0]

    def add_gradient(self, gradient: Array) -> None:
        pass

    def move_to(self, weights: Array, masses: Array, slacks: Array, x: Array) -> None:
        """Set `epigraph`, which leave out α."""
        self.weights, self.epigraph = weights, masses[:, : weights.shape[1]]

    def excess(self, levels: Array) -> Array:
        """Return each level's excess over its epigraph variable, at the best α."""
        excess = levels - self.epigraph
        return excess - np.vecdot(self.weights, excess)[:, None]

    def factorise(self, give: Array, compliance: Array) -> tuple[list[Array], Array]:
        """Prepare R for the compliance of the points and of its own pairs, and return −E and Γ."""
        raise NotImplementedError

    def right_sides(self, on_points: Array, rises: Array) -> tuple[Array, Array]:
        """Return half of R times the right side, and −b.

        `rises` is each own pair's aim less its slack.
        """
        raise NotImplementedError

    def step(self, half: Array, solution: Array, masses: Array) -> Array:
        """Apply the other half of R, for Δq. Write the change in its own masses too."""
        raise NotImplementedError

    def forward(self, gradients: Array, columns: list[Array]) -> Array:
        """Return half of R times F."""
        return self._half(np.concatenate([gradients, *columns], axis=2))

    def _half(self, values: Array) -> Array:
        return values * (self._roots if values.ndim == 2 else self._roots[..., None])

    _roots: Array


def rooms_above(excess: Array, spread: Array) -> Array:
    return (excess.max(axis=1) + spread)[:, None] - excess


class Capped(Weights):
    """q ≤ caps + e, where the extras e ≥ 0 add up to the free mass: the CVaR and TV balls.

    The epigraph variables are the caps' multipliers z. An extra is a mass, whose slack is β − z.
    """

    varies = True

    def __init__(self, centre: Array, caps: Array, free: float) -> None:
        super().__init__(centre)
        self.caps, self.free, self.has_extras = caps, np.array(free, dtype=float), bool(free)

    def start(self, losses: Array, x: Array, spread: Array, deviation: Array) -> Start:
        rooms, extras = rooms_above(losses, spread), self.free[:, None] * self.centre
        slacks, gap = self.caps - self.centre + extras, np.vecdot(self.centre, rooms)
        masses = np.ones(slacks.shape) * (gap / slacks.sum(axis=1))[:, None]
        if self.has_extras:
            masses, slacks = np.hstack([masses, extras]), np.hstack([slacks, masses])
        return self.centre, rooms, masses, slacks

    def factorise(self, give: Array, compliance: Array) -> tuple[list[Array], Array]:
        count = give.shape[1]
        self._of_caps, columns = compliance[:, :count], [np.full((*give.shape, 1), -1.0)]
        own = np.zeros((len(give), 1 + self.has_extras))
        if self.has_extras:
            self._of_extras = 1 / compliance[:, count:]
            self._stiffness = 1 / (self._of_caps + self._of_extras)
            self._passed = self._of_extras * self._stiffness
            columns.append(-self._passed[..., None])
            own[:, 1] = np.vecdot(self._passed, self._of_caps)
        else:
            self._stiffness = 1 / self._of_caps
        self._roots = (give + self._stiffness) ** -0.5
        return columns, own

    def right_sides(self, on_points: Array, rises: Array) -> tuple[Array, Array]:
        count, own = on_points.shape[1], np.zeros((len(rises), 1 + self.has_extras))
        own[:, 0], self._lifts = self.weights.sum(axis=1) - 1, self._stiffness * rises[:, :count]
        if self.has_extras:
            self._lifts -= self._passed * rises[:, count:]
            self._extras = self._passed * (rises[:, :count] + self._of_caps * rises[:, count:])
            own[:, 1] = self._extras.sum(axis=1)
        return self._half(on_points - self._lifts), own

    def step(self, half: Array, solution: Array, masses: Array) -> Array:
        change, count = self._half(half), half.shape[1]
        masses[:, :count] = self._lifts + self._stiffness * change
        if self.has_extras:
            masses[:, :count] += self._passed * solution[:, -1:]
            masses[:, count:] = self._extras + self._passed * (
                change - self._of_caps * solution[:, -1:]
            )
        return change


class Grouped(Weights):
    """Another ball sets the groups' weights. Each point keeps its share `within` its group."""

    varies = True

    def __init__(self, ball: Weights, owners: Index, within: Array) -> None:
        """Each group is a run of points, and `owners` has each point's group."""
        super().__init__(within * ball.centre[owners])
        self.ball, self.owners, self.within = ball, owners, within
        self.starts = np.flatnonzero(np.diff(owners, prepend=-1))

    def _sums(self, values: Array) -> Array:
        (count, points), rest = self.owners.shape, values.shape[2:]
        starts = (self.starts + points * np.arange(count)[:, None]).ravel()
        return np.add.reduceat(values.reshape(-1, *rest), starts).reshape(count, -1, *rest)

    def _by_point(self, values: Array) -> Array:
        return np.take_along_axis(values, self.owners, axis=1)

    def _means(self, values: Array) -> Array:
        return self._sums(self.within * values)

    def start(self, losses: Array, x: Array, spread: Array, deviation: Array) -> Start:
        _, rooms, *own = self.ball.start(self._means(losses), x, spread, deviation)
        return self.centre, self._by_point(rooms), *own  # type: ignore[return-value]

    def move_to(self, weights: Array, masses: Array, slacks: Array, x: Array) -> None:
        self.ball.move_to(self._sums(weights), masses, slacks, x)

    def excess(self, levels: Array) -> Array:
        return self._by_point(self.ball.excess(self._means(levels)))

    def factorise(self, give: Array, compliance: Array) -> tuple[list[Array], Array]:
        return self.ball.factorise(self._means(self.within * give), compliance)

    def forward(self, gradients: Array, columns: list[Array]) -> Array:
        return self.ball.forward(self._sums(self.within[..., None] * gradients), columns)

    def right_sides(self, on_points: Array, rises: Array) -> tuple[Array, Array]:
        return self.ball.right_sides(self._means(on_points), rises)

    def step(self, half: Array, solution: Array, masses: Array) -> Array:
        return self.within * self._by_point(self.ball.step(half, solution, masses))


class Transport(Weights):
    """Each point is a move from a source to a target, and each source's moves share its mass.

    `fees` has a row for each move of a source, and a column for each source. The epigraph variable
    is the source's own α plus λ·fee, where λ is the last entry of x. Those α are eliminated by
    centring within each source.
    """

    varies, least_price = True, 2.0

    def __init__(self, masses: Array, fees: Array) -> None:
        super().__init__(fees.ravel())
        self.masses, self.fees = masses[None], fees.ravel()

    def _by_source(self, values: Array) -> Array:
        return values.reshape(len(values), -1, self.masses.shape[2], *values.shape[2:])

    def _shares_of(self, values: Array) -> Array:
        by_source = self._by_source(values)
        return by_source / by_source.sum(axis=1, keepdims=True)

    def _centred(self, values: Array, shares: Array) -> Array:
        by_source = self._by_source(values)
        means = np.einsum("pms,pms...->ps...", shares, by_source)
        return (by_source - means[:, None]).reshape(values.shape)

    def start(self, losses: Array, x: Array, spread: Array, deviation: Array) -> Start:
        gains = self._by_source(losses - x[:, -1:] * self.fees)
        rooms = (gains.max(axis=1, keepdims=True) - gains).reshape(losses.shape) + spread[:, None]
        weights = (self.masses * self._shares_of(1 / rooms)).reshape(losses.shape)
        return weights, rooms, losses[:, :0], losses[:, :0]

    def move_to(self, weights: Array, masses: Array, slacks: Array, x: Array) -> None:
        self.weights, self.epigraph = weights, x[:, -1:] * self.fees

    def excess(self, levels: Array) -> Array:
        return self._centred(levels - self.epigraph, self._by_source(self.weights) / self.masses)

    def add_gradient(self, gradient: Array) -> None:
        gradient[:, -1] -= np.vecdot(self.weights, self.fees)

    def factorise(self, give: Array, compliance: Array) -> tuple[list[Array], Array]:
        self._roots, self._shares = np.sqrt(stiffness := 1 / give), self._shares_of(stiffness)
        return [-self.fees[..., None]], compliance

    def _half(self, values: Array) -> Array:
        return super()._half(self._centred(values, self._shares))

    def right_sides(self, on_points: Array, rises: Array) -> tuple[Array, Array]:
        return self._half(on_points), rises

    def step(self, half: Array, solution: Array, masses: Array) -> Array:
        change = self._by_source(self._roots * half)
        return (change - self._shares * change.sum(axis=1, keepdims=True)).reshape(half.shape)


class Divergence(Weights):
    """g(q) ≤ 1, where g is Σ p·φ(q/p) over the radius. Its pair is the multiplier λ and 1 − g."""

    varies = is_curved = True
    shared = ("ball",)

    def __init__(self, centre: Array, ball: DivergenceBall, radius: float) -> None:
        super().__init__(centre)
        self.ball, self.radius = ball, np.array([radius])
        #: Copies of a ball have the same φ, whatever their radius.
        self.kind = (
            type(ball),
            *(id(part) for name, part in vars(ball).items() if name not in ("radius", "_labels")),
        )

    def _at_ratios(self, function: Any) -> Array:
        return function(self._ratios.ravel()).reshape(self._ratios.shape)

    def start(self, losses: Array, x: Array, spread: Array, deviation: Array) -> Start:
        # To second order, the worst case adds deviation·sqrt(2·radius·g/φ''(1)) to the mean.
        gain = deviation[:, None] * np.sqrt(2 * self.radius / self.ball.curvature(np.ones(1)))
        return (
            self.centre,
            rooms_above(losses, spread),
            np.minimum(gain, 4 * spread[:, None]),
            np.ones(gain.shape),
        )

    def move_to(self, weights: Array, masses: Array, slacks: Array, x: Array) -> None:
        self.weights, self._ratios, self._multiplier = weights, weights / self.centre, masses
        self._slopes = self._at_ratios(self.ball.slope) / self.radius
        self.epigraph = masses * self._slopes
        overdraft = (
            np.vecdot(self.centre, self._at_ratios(self.ball.phi))[:, None] / self.radius
            + slacks
            - 1
        )
        paid = np.minimum(np.maximum(overdraft, 0), slacks / 2)
        slacks -= paid
        self._overdraft = overdraft - paid
        self.residual = (masses * np.abs(self._overdraft))[:, 0]

    def factorise(self, give: Array, compliance: Array) -> tuple[list[Array], Array]:
        bend = self._at_ratios(self.ball.curvature) / self.centre
        self._roots = (give + self._multiplier / self.radius * bend) ** -0.5
        columns = np.full((*give.shape, 2), -1.0)
        columns[..., 1] = -self._slopes
        return [columns], np.concatenate([0 * compliance, compliance], axis=1)

    def right_sides(self, on_points: Array, rises: Array) -> tuple[Array, Array]:
        own = self.weights.sum(axis=1, keepdims=True) - 1, self._overdraft + rises
        return self._half(on_points), np.concatenate(own, axis=1)

    def step(self, half: Array, solution: Array, masses: Array) -> Array:
        masses[:] = solution[:, -1:]
        return self._half(half)
