"""The gradients of a multinomial model's margins, stored without their zeros.

A margin is one class's score minus that of the row's own class. Its gradient in θ has the row's
features in just those two classes' blocks, so products with all the gradients are sums over pairs
of classes.
"""

import copy

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.numerics.rows import RowMatrix


class ClassPairs(RowMatrix):
    """A row for each point and wrong class: its features in that class, less those in its own."""

    def __init__(self, features: Array, is_own: Array) -> None:
        self._features, self._is_own, self._sign = features, is_own, -1.0
        #: Which of θ's entries are its columns: (classes, features).
        self._kept = np.full((is_own.shape[1], features.shape[1]), True)
        self.shape = is_own.size - len(is_own), self._kept.size

    def __matmul__(self, right: Array) -> Array:
        blocks = np.zeros(self._kept.shape)
        blocks[self._kept] = right
        scores = self._features @ blocks.T
        return (scores + self._sign * scores[self._is_own][:, None])[~self._is_own]

    def _by_class(self, weights: Array) -> Array:
        by_class = np.zeros(self._is_own.shape)
        by_class[~self._is_own] = weights
        return by_class

    def total(self, weights: Array) -> Array:
        by_class = self._by_class(weights)
        by_class[self._is_own] = self._sign * by_class.sum(axis=1)
        return (by_class.T @ self._features)[self._kept]

    def gram(self, weights: Array) -> Array:
        (classes, width), by_class = self._kept.shape, self._by_class(weights)
        gram = np.zeros((classes, width, classes, width))
        for label, own in enumerate(self._is_own.T):
            features = self._features[own]
            blocks = (by_class[own].T[:, None] * features.T) @ features
            gram[np.arange(classes), :, np.arange(classes)] += blocks
            gram[label, :, label] += blocks.sum(axis=0)
            gram[:, :, label] -= blocks
            gram[label] -= blocks.swapaxes(0, 1)
        kept = self._kept.ravel()
        return gram.reshape(len(kept), -1)[np.ix_(kept, kept)]

    def on_columns(self, kept: Array) -> RowMatrix:
        part, by_class = copy.copy(self), kept.reshape(self._kept.shape)
        used = by_class.any(axis=0)
        part._features, part._kept = self._features[:, used], by_class[:, used]
        part.shape = len(self), int(kept.sum())
        return part

    def absolute(self) -> RowMatrix:
        sizes = copy.copy(self)
        sizes._features, sizes._sign = np.abs(self._features), 1.0
        return sizes

    def array(self) -> Array:
        points, wrong = (~self._is_own).nonzero()
        signs = np.eye(len(self._kept))[wrong] + self._sign * self._is_own[points]
        return (signs[:, :, None] * self._features[points, None])[:, self._kept]
