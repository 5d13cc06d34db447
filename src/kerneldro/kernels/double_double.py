"""Arithmetic to about 31 digits on arrays, with each number held as the sum of two doubles."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerneldro.numerics.accurate import row_sums, two_product, two_sum


@dataclass
class Wide:
    high: Any
    low: Any = 0.0

    def __getitem__(self, place: Any) -> "Wide":
        return Wide(self.high[place], self.low[place])

    def __setitem__(self, place: Any, value: "Wide") -> None:
        self.high[place], self.low[place] = value.high, value.low

    def __neg__(self) -> "Wide":
        return Wide(-self.high, -self.low)

    def __add__(self, other: Any) -> "Wide":
        other = _wide(other)
        total, lost = two_sum(self.high, other.high)
        return _tidied(total, lost + (self.low + other.low))

    def __sub__(self, other: Any) -> "Wide":
        return self + -_wide(other)

    def __mul__(self, other: Any) -> "Wide":
        other = _wide(other)
        product, lost = two_product(self.high, other.high)
        return _tidied(product, lost + (self.high * other.low + self.low * other.high))

    def __truediv__(self, other: Any) -> "Wide":
        other = _wide(other)
        first = self.high / other.high
        return _tidied(first, (self - other * first).high / other.high)

    def row_sums(self) -> "Wide":
        return Wide(*row_sums(self.high, self.low))

    def sqrt(self) -> "Wide":
        root = np.sqrt(self.high)
        left = (self - Wide(*two_product(root, root))).high
        return _tidied(root, left / np.where(root > 0, 2 * root, 1.0))

    def exp(self) -> "Wide":
        """Return the exponential, for arguments of at most 0."""
        tiny = self.high < -200
        argument = Wide(np.where(tiny, 0.0, self.high), np.where(tiny, 0.0, self.low))
        doublings = np.round(argument.high / _LN_2.high)
        small = (argument - _LN_2 * doublings) * 2.0**-6
        less_one = _RECIPROCAL_FACTORIALS[-1]
        for coefficient in _RECIPROCAL_FACTORIALS[-2::-1]:
            less_one = less_one * small + coefficient
        less_one = less_one * small
        for _ in range(6):
            less_one = less_one * (less_one + 2.0)
        return (less_one + 1.0) * (2.0**doublings * ~tiny)


def _wide(value: Any) -> Wide:
    return value if isinstance(value, Wide) else Wide(value)


def _tidied(large: Any, small: Any) -> Wide:
    total = large + small
    return Wide(total, small - (total - large))


_LN_2 = Wide(0.6931471805599453, 2.3190468138462996e-17)
_RECIPROCAL_FACTORIALS = [Wide(1.0) / float(math.factorial(k)) for k in range(1, 12)]
