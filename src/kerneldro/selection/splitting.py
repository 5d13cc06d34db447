"""Ways to divide rows into some to fit and some to test on."""

from collections.abc import Iterator

import numpy as np

from kerneldro.inputs.checks import Array, Index

Split = tuple[Index, Index]


def _by_class(labels: Array) -> tuple[list[Index], Index]:
    """Return the rows of each class that can spare one, and the rows that are alone in theirs."""
    classes = [np.flatnonzero(labels == each) for each in np.unique(labels)]
    if len(classes) == len(labels):
        raise ValueError("leaving a row out needs a class with two rows; each has one")
    alone = [members for members in classes if len(members) == 1]
    return [each for each in classes if len(each) > 1], np.array(alone, dtype=np.intp).ravel()


def folds(labels: Array, count: int, rng: np.random.Generator) -> Iterator[Split]:
    """Yield folds with the classes in their proportions. A class's only row is always fitted."""
    order = np.concatenate([rng.permutation(members) for members in _by_class(labels)[0]])
    for fold in range(min(count, len(order))):
        yield np.setdiff1d(np.arange(len(labels)), order[fold::count]), order[fold::count]


def sorted_folds(targets: Array, count: int) -> list[Split]:
    """Deal the rows out in the targets' order, which gives every fold the same mix."""
    order = targets.argsort(kind="stable")
    parts = (order[fold::count] for fold in range(min(count, len(order))))
    return [(np.delete(np.arange(len(order)), held), held) for held in parts]


def holdout(labels: Array, share: float, rng: np.random.Generator) -> Split:
    order = np.concatenate([rng.permutation(members) for members in _by_class(labels)[0]])
    held = _some(share, len(order))
    # Rows spread evenly through this order have the classes in their proportions.
    part = order[((np.arange(held) + 0.5) * len(order) / held).astype(int)]
    return np.setdiff1d(np.arange(len(labels)), part), part


def resample(labels: Array, rng: np.random.Generator) -> Split:
    classes, alone = _by_class(labels)
    while True:
        drawn = np.concatenate([*(rng.choice(each, len(each)) for each in classes), alone])
        if len(held := np.setdiff1d(np.arange(len(labels)), drawn)):
            return drawn, held


def forward_folds(size: int, count: int) -> Iterator[Split]:
    """Yield the later half in blocks, each tested after fitting all the rows before it."""
    later = np.arange((size + 1) // 2, size)
    for block in np.array_split(later, min(count, len(later))):
        yield np.arange(block[0]), block


def forward_holdout(size: int, share: float) -> Split:
    first = size - _some(share, size)
    return np.arange(first), np.arange(first, size)


def group_folds(groups: Array, count: int, rng: np.random.Generator) -> Iterator[Split]:
    """Yield folds that leave whole groups out together."""
    names = rng.permutation(np.unique(groups))
    if len(names) < 2:
        raise ValueError("choosing a radius by groups needs two groups among the training rows")
    for fold in range(min(count, len(names))):
        is_held = np.isin(groups, names[fold::count])
        yield np.flatnonzero(~is_held), np.flatnonzero(is_held)


def _some(share: float, size: int) -> int:
    return min(max(round(share * size), 1), size - 1)
