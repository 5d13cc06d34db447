"""Solve DRO in a Wasserstein ball on a box, in the 1- or ∞-norm, as a linear program for HiGHS.

This is the program for the worst-case distribution in Mohajerin Esfahani and Kuhn (2018), with θ's
optimality added. The variables are the mass on each piece of each row, the flows of those masses up
and down each column, and the constraints' multipliers. The gradients in x must sum to zero, and x
is the multiplier of that equation.
"""

import math
from typing import Any

import numpy as np

from kerneldro.balls.box_transport import BoxTransport, Flows
from kerneldro.certificate.multipliers import Multipliers
from kerneldro.inputs.checks import Array
from kerneldro.numerics.highs import LinearProgram
from kerneldro.numerics.rows import RowMatrix, stacked
from kerneldro.solvers.problem import Candidate, Problem

#: In the ∞-norm every entry of the data has flows of its own.
MOST_ENTRIES = 20_000


def suits(problem: Any) -> bool:
    ambiguity_set = problem.ambiguity_set
    is_linear = ambiguity_set.norm == 1 or (
        ambiguity_set.norm == math.inf and ambiguity_set.support.size <= MOST_ENTRIES
    )
    return bool(is_linear and not problem.objective.ridge.matrix.any())


def propose(problem: Problem) -> Candidate | None:
    """Solve the linear program.

    Masses are in units of one over the number of rows. Piece 0 takes what the others leave.
    """
    from scipy import sparse

    objective: Any = problem.objective
    ambiguity_set, form, unit = problem.ambiguity_set, objective.form, objective.unit
    polyhedron = objective.preconditioner.polyhedron
    assert isinstance(ambiguity_set, BoxTransport)
    offsets, jacobian = (
        each(np.zeros(objective.size)) / unit for each in (form.values, form.jacobian)
    )
    (pieces, terms, rows), slopes = offsets.shape, ambiguity_set.slopes(objective).with_offset()
    totals = np.tile(rows * ambiguity_set.centre, terms)
    length = unit / (np.abs(slopes).max() or unit)
    gains, on_flows, on_masses = _flows(
        ambiguity_set, offsets.shape, slopes * (length / unit), length
    )
    on_first, leads = on_masses[:, : len(totals)], form.layout.all_rows(jacobian[1:] - jacobian[:1])
    shared = sparse.hstack([sparse.eye_array(len(totals))] * pieces, format="csr")[:, len(totals) :]
    limits = -on_first @ totals
    limits[0] = rows * problem.radius / length
    balance = -form.layout.total(totals.reshape(1, terms, rows), jacobian[:1])
    sums = shared if pieces > 2 else shared[:0]
    others = sparse.vstack([on_masses[:, len(totals) :] - on_first @ shared, sums])
    on_limits = sparse.csr_array((others.shape[0], len(polyhedron.limits)))
    ball = sparse.hstack(
        [
            sparse.vstack([on_flows, sparse.csr_array((sums.shape[0], len(gains)))]),
            others,
            on_limits,
        ]
    )
    gradients = sparse.csr_array(stacked([RowMatrix(gains[:, :-1]), leads, polyhedron.rows]).T)
    highest = np.concatenate([limits, totals[: sums.shape[0]], balance])
    vertex = LinearProgram(
        np.concatenate([-gains[:, -1], (offsets[:1] - offsets[1:]).ravel(), polyhedron.limits]),
        sparse.vstack([ball, gradients]),
        (np.append(np.full(ball.shape[0], -np.inf), balance), highest),
        (
            0.0,
            np.concatenate(
                [
                    np.full(len(gains), np.inf),
                    np.tile(totals, pieces - 1),
                    np.full(len(polyhedron.limits), np.inf),
                ]
            ),
        ),
    ).solve()
    if vertex is None:
        return None
    flows, masses, multipliers = np.split(
        np.maximum(vertex.columns, 0), np.cumsum([len(gains), len(leads)])
    )
    on_first = np.maximum(totals - shared @ masses, 0) + 1e-300
    masses = np.append(on_first, masses).reshape(offsets.shape)
    shares = masses / masses.sum(axis=0)
    shape = (2, pieces, 1 if ambiguity_set.norm == 1 else rows, slopes.shape[1])
    up, down = flows[: math.prod(shape)].reshape(shape) * (length / rows)
    moves = (
        ambiguity_set.spread_over_rows(shares, (up - down)[:, 0])
        if ambiguity_set.norm == 1
        else Flows(shares, up - down)
    )
    duals = Multipliers(shares, multipliers * (unit / rows) if len(multipliers) else None)
    return Candidate(
        vertex.row_duals[ball.shape[0] :], moves, -unit * vertex.row_duals[0] / length, duals
    )


def _flows(
    ambiguity_set: BoxTransport, shape: tuple[int, ...], slopes: Array, length: float
) -> tuple[Array, Any, Any]:
    """Return what each flow gains, and the rows that limit the flows and masses.

    The first is the budget. In the 1-norm all rows pay alike, so one flow serves all. In the ∞-norm
    each row has its own, and then the length of its move.
    """
    from scipy import sparse

    pieces, _, points = shape
    groups, columns = 1 if ambiguity_set.norm == 1 else points, ambiguity_set.support.shape[1]
    gains = np.repeat(slopes[:, None], groups, axis=1).reshape(-1, slopes.shape[-1])
    flows = len(gains)
    piece, row, column = np.indices((pieces, points, columns)).reshape(3, -1)
    flow = np.ravel_multi_index((piece, row % groups, column), (pieces, groups, columns))
    mass = np.ravel_multi_index((piece, ambiguity_set.owners[column], row), shape)
    rooms = (
        np.concatenate([room[row, column] for room in (ambiguity_set.up, ambiguity_set.down)])
        / length
    )
    flow, mass = np.append(flow, flows + flow), np.tile(mass, 2)
    limited = np.bincount(flow, np.isinf(rooms)) == 0
    kept = limited[flow]
    capacity = sparse.csr_array(
        (-rooms[kept], (flow[kept], mass[kept])), (2 * flows, math.prod(shape))
    )
    capacity, own = capacity[limited], sparse.eye_array(2 * flows, format="csr")[limited]
    gains = np.vstack([gains, -gains])
    if ambiguity_set.norm == 1:
        rows = sparse.vstack([sparse.csr_array(np.ones((1, 2 * flows))), own])
    else:
        both, moves = sparse.hstack([sparse.eye_array(flows)] * 2), pieces * points
        lengths = sparse.kron(sparse.eye_array(moves), np.ones((columns, 1)))
        rows = sparse.block_array([[None, np.ones((1, moves))], [own, None], [both, -lengths]])
        gains = np.vstack([gains, np.zeros((moves, gains.shape[1]))])
    heights = 1, rows.shape[0] - 1 - capacity.shape[0]
    before, after = (sparse.csr_array((height, capacity.shape[1])) for height in heights)
    return gains, rows, sparse.vstack([before, capacity, after], format="csc")
