"""Prepare features and a target for DRO, so that no column's unit or any row's order matters."""

import copy
from typing import Any

import numpy as np

from kerneldro.balls.base import Ball
from kerneldro.balls.box import Box
from kerneldro.balls.group import GroupBall
from kerneldro.catalogue import BALLS, KERNELS, named
from kerneldro.inputs.checks import Array, Index, as_points, non_negative, one_of
from kerneldro.numerics import accurate
from kerneldro.numerics.design import dropped
from kerneldro.numerics.whitening import column_spreads, whiten
from kerneldro.solution import Solution

MOST_EXTRA_POINTS = 1000


class Standardised:
    """Distinct rows (x, y) in sorted order, each column at mean 0 and spread 1. Labels stay.

    Merging repeats into weights makes a weight of 2 and a repeated row the same fit. A model with
    no intercept needs its origin, so then the columns are only scaled.
    """

    def __init__(
        self,
        rows: Array,
        weights: Array,
        loss: Any,
        centred: bool = True,
        groups: Index | None = None,
    ) -> None:
        self.loss, self._rows, self._given = loss, rows, weights
        self._used = np.flatnonzero(weights)
        keyed = rows if groups is None else np.column_stack([rows, groups])
        distinct, self._merged_into = np.unique(keyed[self._used], axis=0, return_inverse=True)
        self.groups = None if groups is None else distinct[:, -1]
        distinct = distinct[:, : rows.shape[1]]
        self.weights = np.bincount(self._merged_into, weights[self._used])
        self._varying = column_spreads(distinct - accurate.middle(distinct), np.abs(distinct)) > 0
        self._varying[-1] &= not loss.has_labels
        mean = np.average(distinct, axis=0, weights=self.weights)
        deviations = np.sqrt(np.average((distinct - mean) ** 2, axis=0, weights=self.weights))
        self.middle = mean * centred
        self.scale = np.where(
            self._varying, deviations, np.where(mean == self.middle, 1.0, np.abs(mean))
        )
        if loss.has_labels:
            self.middle[-1], self.scale[-1] = 0.0, 1.0
        self.data = (distinct - self.middle) / self.scale * (self._varying | (not centred))
        self.data[:, -1] = distinct[:, -1] if loss.has_labels else self.data[:, -1]
        #: Set if a direction of the features that might matter was not used.
        self.caveat = self._remove_round_off(distinct[:, :-1]) if centred else None
        self._parents, self._reweights = np.zeros(0, dtype=np.intp), True

    def _remove_round_off(self, features: Array) -> str | None:
        """Remove the columns' round-off, which would pass for data after centring."""
        found = whiten(features, np.abs(features), centred=True)
        unseen = (
            np.column_stack([found.null, found.doubtful]) * (self.scale * self._varying)[:-1, None]
        )
        axes = np.linalg.qr(unseen[:, unseen.any(axis=0)])[0]
        noise = self.data[:, :-1] @ axes
        if np.abs(noise).max(initial=0) > 1e-14:
            self.data[:, :-1] -= (noise - np.average(noise, axis=0, weights=self.weights)) @ axes.T
        lost = None if self.loss.l2 else dropped("column", found)
        return lost.warning if lost and lost.is_doubtful else None

    def ball(
        self,
        name: str,
        radius: float | None,
        rng: np.random.Generator,
        jitter: float = 0.2,
        kernel: Any = None,
        domain: Any = None,
        **options: Any,
    ) -> Ball:
        """Return the named ball.

        Extra support is data rows plus noise of `jitter` standard deviations.
        """
        entry, extra, jitter = named("ball", name, BALLS), None, non_negative("jitter", jitter)
        if "domain" in entry.keywords:
            domain = "support" if domain is None and "kernel" in entry.keywords else domain
            options["domain"] = self._domain(domain, jitter, options.get("order", 1))
        elif domain is not None:
            raise ValueError(
                f"ball {name!r} keeps to the data, so it takes no domain; got {domain!r}"
            )
        self._reweights = options.get("domain", "support") == "support"
        if jitter:
            parents = rng.permutation(len(self.data))[:MOST_EXTRA_POINTS]
            noise = rng.normal(size=(len(parents), self.data.shape[1]))
            if "extra_support" in entry.keywords and self._reweights:
                self._parents, extra = parents, self.data[parents] + jitter * self._varying * noise
        if isinstance(kernel, str):
            kernel = named("kernel", kernel, KERNELS).build()
        ball = entry.with_options(radius=radius, kernel=kernel, extra_support=extra, **options)
        return ball.given(lambda: self.groups)

    def adapted(self, ball: Ball) -> Ball:
        """Standardise the user's own ball, whose box and extra support are in the data's units."""
        ball = copy.copy(ball)
        if isinstance(ball, GroupBall):
            ball.groups = self.groups
        if isinstance(domain := getattr(ball, "domain", "support"), Box):
            vars(ball)["domain"] = self._domain(domain, 0.0, 1)
        if ball.extra_support is not None:
            extra = as_points("extra_support", ball.extra_support, len(self.scale))
            ball.extra_support = (extra - self.middle) / self.scale
        self._reweights = domain == "support" and ball.extra_support is None
        return ball

    def _domain(self, domain: Any, margin: float, order: int) -> str | Box:
        movable = slice(-1 if self.loss.has_labels else None)
        if isinstance(domain, Box):
            domain.sides(self._rows, self.loss.has_labels, "the data")
            low, high = (
                (side - self.middle[movable]) / self.scale[movable]
                for side in (domain.low, domain.high)
            )
            return Box(
                np.minimum(low, self.data.min(axis=0)[movable]),
                np.maximum(high, self.data.max(axis=0)[movable]),
            )
        if domain is None:
            return "support" if np.isinf(self.loss.steepness) and order == 1 else "space"
        if one_of("domain, if not a Box,", domain, ("space", "support", "box")) != "box":
            return str(domain).lower()
        room = margin * self._varying
        return Box((self.data.min(axis=0) - room)[movable], (self.data.max(axis=0) + room)[movable])

    def original(self, theta: Array) -> Array:
        """Return each class's coefficients and intercept, in the data's own units."""
        blocks = theta.reshape(-1, len(self.scale))
        slopes = blocks[:, :-1] * self.scale[-1] / self.scale[:-1]
        intercepts = self.middle[-1] + self.scale[-1] * blocks[:, -1] - slopes @ self.middle[:-1]
        return np.column_stack([slopes, intercepts]).ravel()

    def worst_case_loss(self, solution: Solution) -> float:
        """Return the worst-case loss in the data's own units, without the penalty."""
        return float(
            (solution.value - self.loss.penalty(solution.theta))
            * self.scale[-1] ** self.loss.degree
        )

    def row_weights(self, solution: Solution) -> Array | None:
        """Return the worst case's weight on each given row, with that of its jittered copy.

        None where the worst case moves rows and does not reweight them.
        """
        size, weights = len(self.data), solution.weights
        if weights is None or (solution.radius and not self._reweights):
            return None
        merged = weights[:size] + np.bincount(self._parents, weights[size:], size)
        result = np.zeros(len(self._given))
        result[self._used] = (merged / self.weights)[self._merged_into] * self._given[self._used]
        return result
