"""The multinomial loss as one smooth piece, in a solver's coordinates."""

from typing import Any, Self

import numpy as np

from kerneldro.inputs.checks import Array, Index
from kerneldro.losses.pieces import Pieces
from kerneldro.numerics.layout import Layout
from kerneldro.numerics.stacks import weighted_gram


def cross_entropy(margins: Array) -> tuple[Array, Array]:
    """Return the losses and the chances, from each class's score less that of the row's own.

    The shape is (classes, rows), since NumPy sums far faster over the classes that way.
    """
    tops = margins.max(axis=-2, keepdims=True)
    odds = np.exp(margins - tops)
    is_top = odds == 1
    others = (odds - is_top).sum(axis=-2) + (is_top.sum(axis=-2, dtype=np.int32) - 1)
    return tops[..., 0, :] + np.log1p(others), odds / (1 + others[..., None, :])


class CrossEntropy(Pieces):
    """The margins are images·x + offset, of shape (classes, rows). `is_own` marks the labels."""

    def __init__(self, images: Array, offset: Array, is_own: Array) -> None:
        self.images, self.offset, self.is_own = images, offset, is_own
        self.layout = Layout(images.shape[-1])

    def margins(self, x: Array) -> Array:
        return np.matvec(self.images, x[..., None, :]) + self.offset

    def margin_gradients(self) -> Array:
        return self.images

    def chances(self, x: Array) -> Array:
        return cross_entropy(self.margins(x))[1]

    def values(self, x: Array) -> Array:
        return cross_entropy(self.margins(x))[0][..., None, None, :]

    def jacobian(self, x: Array) -> Array:
        return (self.chances(x)[..., None] * self.images).sum(axis=-3)[..., None, None, :, :]

    def hessian(self, x: Array, weights: Array) -> Array:
        deviations = self.images - self.jacobian(x)[..., 0, :, :, :]
        return weighted_gram(deviations, weights[..., None, :] * self.chances(x)).sum(axis=-3)

    def restricted(self, points: Index) -> Self:
        own = {name: vars(self)[name].take(points, 1) for name in ("offset", "is_own")}
        return self.replaced(images=self.images.take(points, -2), **own)

    def conic(self, x: Any, unit: float) -> list[list[Any]]:
        import cvxpy as cp

        pairs = zip(self.margin_gradients(), self.offset, strict=True)
        margins = cp.vstack([matrix @ x + offset for matrix, offset in pairs])
        return [[cp.log_sum_exp(margins, axis=0) / unit]]


class SharedAxes(CrossEntropy):
    """Every class has the same axes: the scores are contrasts·x·imagesᵀ, with x as a matrix."""

    shared = ("contrasts",)

    def __init__(self, images: Array, contrasts: Array, is_own: Array) -> None:
        super().__init__(images, np.zeros(is_own.shape), is_own)
        self.contrasts, self.layout = contrasts, Layout(contrasts.shape[1] * images.shape[1])

    def margins(self, x: Array) -> Array:
        blocks = self.contrasts @ x.reshape(*x.shape[:-1], self.contrasts.shape[1], -1)
        scores = blocks @ self.images.mT
        return scores - (scores * self.is_own).sum(axis=-2, keepdims=True)

    def _gradients(self, slopes: Array) -> Array:
        """Return the gradient of Σ_k slopes[k, i]·score[k, i], for each row i."""
        products = (slopes.mT @ self.contrasts)[..., None] * self.images[..., None, :]
        return products.reshape(*products.shape[:-2], -1)

    def margin_gradients(self) -> Array:
        return self._gradients(np.eye(len(self.contrasts))[:, :, None] - self.is_own)

    def jacobian(self, x: Array) -> Array:
        wrong = self.chances(x) * ~self.is_own
        slopes = wrong - self.is_own * wrong.sum(axis=-2, keepdims=True)
        return self._gradients(slopes)[..., None, None, :, :]

    def hessian(self, x: Array, weights: Array) -> Array:
        # A sum over pairs of classes has no difference of near-equal terms in it.
        chances, (first, second) = self.chances(x), np.triu_indices(len(self.contrasts), 1)
        products = (
            weights * chances[..., a, :] * chances[..., b, :]
            for a, b in zip(first, second, strict=True)
        )
        blocks = np.stack([weighted_gram(self.images, each) for each in products], axis=-3)
        differences = self.contrasts[first] - self.contrasts[second]
        outers = (differences[:, :, None] * differences[:, None]).reshape(len(first), -1)
        hessian = outers.T @ blocks.reshape(*blocks.shape[:-2], -1)
        by_block = (*x.shape[:-1], *differences.shape[1:] * 2, *blocks.shape[-2:])
        return hessian.reshape(by_block).swapaxes(-2, -3).reshape(*x.shape, -1)
