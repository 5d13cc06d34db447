"""The ball of group DRO."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from kerneldro.balls.base import AmbiguitySet, Ball
from kerneldro.balls.mixtures import Mixtures
from kerneldro.inputs.checks import Array, Index
from kerneldro.inputs.labels import Labels, in_order


class GroupBall(Ball):
    """The groups' shares move by at most `radius` in total variation. Within each, weights stay.

    Parameters
    ----------
    radius
        At least 0; from 1 on, the worst case is the worst group's mean loss.
    groups
        A label for each row, or a function from the array of rows to those. An estimator's `fit` or
        a study's `groups` may give them instead.

    Raises
    ------
    ValueError
        When it is solved, unless each row has a label.

    Examples
    --------
    >>> import kerneldro as kd
    >>> ball = GroupBall(1, groups=["a", "a", "b"])
    >>> kd.worst_case(kd.AbsoluteError(), [0.0], [1.0, 5.0, 2.0], ball).value
    3.0

    References
    ----------
    Sagawa, Koh, Hashimoto and Liang (2020), "Distributionally robust neural networks for group
    shifts".
    """

    def __init__(self, radius: float | None = None, groups: Any = None) -> None:
        super().__init__(radius)
        self.groups = groups

    @property
    def reads_rows(self) -> bool:  # type: ignore[override]
        return callable(self.groups)

    def _with(self, groups: Any) -> Self:
        twin = copy.copy(self)
        twin.groups = groups
        return twin

    def given(self, groups: Callable[[], Any]) -> Self:
        return self if self.groups is not None else self._with(groups())

    def placed(self, rows: Array, index: Labels | None = None) -> Self:
        groups = self.groups(rows.copy()) if callable(self.groups) else self.groups
        return self._with(numbered(in_order("groups", groups, index), len(rows)))

    def on_rows(self, rows: Index) -> Self:
        return self._with(self.groups[rows])

    def bind(self, support: Array, centre: Array) -> AmbiguitySet:
        return GroupSet(support, centre, self.groups)


def numbered(groups: Any, rows: int) -> Index:
    if groups is None:
        raise ValueError(
            "GroupBall needs `groups`: a label for each row, or a function of the rows"
        )
    labels = np.array(groups.tolist() if hasattr(groups, "tolist") else groups, dtype=object)
    if labels.shape not in [(rows,), (rows, 1)]:
        raise ValueError(
            f"groups must be one label for each of the {rows:,} rows; got shape {labels.shape}"
        )
    numbers: dict[Any, int] = {}
    found = np.array([numbers.setdefault(label, len(numbers)) for label in labels.ravel()])
    for label, number in numbers.items():
        # NaN and pandas' missing values are not equal to themselves.
        if label is None or str(label == label) != "True":
            raise ValueError(
                f"groups has no label in row {(found == number).argmax()} (counting from 0)"
            )
    return found


class GroupSet(Mixtures):
    def __init__(self, support: Array, centre: Array, groups: Index) -> None:
        from scipy import sparse

        owners = np.unique(groups, return_inverse=True)[1]
        shares = np.bincount(owners, centre)
        members = sparse.csr_array((centre / shares[owners], (owners, np.arange(len(centre)))))
        super().__init__(support, centre, members, shares)
