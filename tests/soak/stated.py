"""Balls and decisions written by hand in CVXPY, at a scale of 1. Nothing here imports kerneldro."""

import warnings

import cvxpy as cp
import numpy as np
from scipy.spatial.distance import cdist

BANDWIDTH = 2.0
DUAL = {1: np.inf, 2: 2, np.inf: 1}


def least(objective, constraints=(), solver="CLARABEL"):
    """Infinite if it is infeasible, and NaN if the solver is not sure."""
    program = cp.Problem(cp.Minimize(objective), list(constraints))
    tight = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-9)
    for options in [tight, {}] if solver == "CLARABEL" else [{}]:
        try:
            with warnings.catch_warnings(action="ignore"):
                program.solve(solver=solver, **options)
        except cp.SolverError:
            continue
        if program.status in (cp.OPTIMAL, cp.INFEASIBLE):
            return program.value
    return np.nan


def worst(ball, radius, losses, rows, p):
    """The worst expected loss over reweightings, as an expression and its constraints."""
    above, level, price = cp.Variable(len(p)), cp.Variable(), cp.Variable(nonneg=True)
    rules = [losses <= above]
    if ball == "erm":
        return p @ above, rules
    if ball == "cvar":
        return level + (1 + radius) * p @ cp.pos(above - level), rules
    if ball in ("tv", "groups"):
        if ball == "groups":
            members = p * (group_of(rows) == np.unique(group_of(rows))[:, None])
            p = members.sum(axis=1)
            above = members / p[:, None] @ above
        return radius * cp.max(above) + (1 - radius) * level + p @ cp.pos(above - level), rules
    if ball == "pearson":
        spread = cp.norm(cp.multiply(np.sqrt(p), above - level))
        return level + np.sqrt(1 + radius) * spread, rules
    if ball == "kl":
        tops = cp.Variable(len(p))
        rules.append(cp.ExpCone(above - level, price * np.ones(len(p)), tops))
        return level + price * (radius - 1) + p @ tops, rules
    if ball == "support":
        gains = cp.max(above[None] - price * cdist(rows, rows), axis=1)
        return price * radius + p @ gains, rules
    features = rows
    if ball == "mmd":
        values, vectors = np.linalg.eigh(np.exp(-cdist(rows, rows, "sqeuclidean") / BANDWIDTH**2))
        features = vectors * np.sqrt(np.maximum(values, 0))
    w = cp.Variable(features.shape[1])
    return cp.max(above - features @ w) + p @ features @ w + radius * cp.norm(w), rules


def group_of(rows):
    return 1 * (rows[:, 0] > 1) + 2 * (rows[:, 1] > 1)


def transported(radius, pieces, rows, p, norm, box=None):
    """Mohajerin Esfahani and Kuhn's Corollary 5.1. Each piece is (slope in z, constant)."""
    price, above, rules = cp.Variable(nonneg=True), cp.Variable(len(p)), []
    for slope, constant in pieces:
        if box is None:
            rules += [rows @ slope + constant <= above, cp.norm(slope, DUAL[norm]) <= price]
            continue
        up, down = (cp.Variable(rows.shape, nonneg=True) for _ in range(2))
        room = cp.multiply(up, box[1] - rows) + cp.multiply(down, rows - box[0])
        rules.append(rows @ slope + constant + cp.sum(room, axis=1) <= above)
        left = up - down - np.ones((len(p), 1)) @ cp.reshape(slope, (1, -1), order="C")
        sizes = cp.max(cp.abs(left), axis=1) if norm == 1 else cp.norm(left, DUAL[norm], axis=1)
        rules.append(sizes <= price)
    return price * radius + p @ above, rules
