"""A `ConvexLoss` is rewritten in other units for the solver, and must stay the same function."""

import cvxpy as cp
import numpy as np
import pytest

import kerneldro as kd
from kerneldro.numerics.rescaling import Rescaler

SPREAD = np.array([[2.0, 0.5, 0.0], [0.5, 1.0, 0.25], [0.0, 0.25, 3.0]])


def argument_lists(theta):
    matrix = cp.diag(theta) + 0.1 * theta[0] * SPREAD
    yield from ([theta], [matrix], [theta, theta[::-1]], [theta, theta[0]], [matrix, matrix.T])
    for extra in (2, 3, 0.5, -1, SPREAD, SPREAD[0], (3, 1), (3, 3)):
        yield from ([theta, extra], [matrix, extra], [extra, theta], [extra, matrix])
    yield from ([theta, matrix], [[theta, theta]], [[[matrix, matrix]]], [theta, 1, 2])
    yield from ([matrix, 0, 1], [matrix, (3, 1), 0], [matrix, (3, 1)], [matrix, (1, 0)])
    yield from (["ij,j->i", SPREAD, theta], [cp.diag(theta) - 2 * cp.diag(theta[::-1])])


def uses(atom, theta):
    """The expressions that CVXPY can make of the atom, and evaluate."""
    for arguments in argument_lists(theta):
        try:
            expression = atom(*arguments)
            value = np.asarray(expression.value, dtype=complex)
        except Exception:
            continue
        if expression.variables() and np.isfinite(value).all():
            yield expression, value


ATOMS = [name for name, each in vars(cp.atoms).items() if callable(each) and name[0] != "_"]
#: These take an operator's two sides, a variable of their own, or a matrix that is not convex.
UNBUILT = {"perspective", "gmatmul", "eye_minus_inv", "resolvent", "quantum_cond_entr"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(set(ATOMS) - UNBUILT))
def test_every_atom_keeps_its_values(name):
    theta, x, checked = cp.Variable(3), cp.Variable(3), 0
    for size in (1e-3, 50.0, 1e5):
        theta.value = at = size * np.array([1.0, 2.5, 0.75])
        for expression, value in list(uses(getattr(cp, name), theta)):
            rewritten = Rescaler(theta, size * x, [0.7 * at]).expression(expression)
            x.value, checked = at / size, checked + 1
            np.testing.assert_allclose(rewritten.value, value, 1e-9, 1e-12 * np.abs(value).max())
        theta.value = at
    assert checked


def test_log1p_is_not_taken_for_log():
    loss = kd.ConvexLoss(lambda t, z: z[:, 0] * t[0], 1, lambda t: [cp.log1p(t[0] / 100) >= 0.01])
    assert kd.solve(loss, [[1.0], [3.0]]).value == pytest.approx(200 * np.expm1(0.01), rel=1e-6)
