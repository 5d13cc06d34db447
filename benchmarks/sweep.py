"""Every pair of loss and ball at nine sizes, against the better of Clarabel and HiGHS.

It prints the worst cells. A peer is stopped once it is clearly the slower, so a large ratio is
only a lower bound. Words choose the cells whose names contain them all.
"""

import argparse
import json
import math
import multiprocessing
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import by_hand
import numpy as np
import pandas as pd
from measuring import server, verdict
from sweep_picture import draw
from threadpoolctl import threadpool_limits

import kerneldro as kd

ROWS, SIZES = (30, 300, 3000), (3, 30, 300)
LOSSES = [
    "squared", "huber", "absolute", "pinball", "hinge", "logistic", "multinomial", "quadratic",
    "portfolio", "newsvendor",
]  # fmt: skip
NORMS = {"1": 1, "2": 2, "∞": np.inf}
BALLS = [
    "ERM", "MMD", "KL", "Neyman", "Pearson", "CVaR", "TV", "support",
    *(f"{domain} {norm}" for domain in ("space", "box") for norm in NORMS),
]  # fmt: skip
MOST_SECONDS = 120
#: A peer is stopped at this many times our time; but past `PATIENCE` seconds, at our time.
ENOUGH, PATIENCE = 8, 2.5


class Cell(NamedTuple):
    loss: str
    ball: str
    rows: int
    size: int

    def __str__(self) -> str:
        return f"{self.loss}, {self.ball}, n={self.rows}, θ={self.size},"

    def is_offered(self) -> bool:
        """Whether the table of pairs has it. The peer's sum of maxima needs the 1-norm."""
        if self.loss == "newsvendor" and self.ball.startswith("box"):
            return self.ball == "box 1"
        is_smooth = self.loss in ("squared", "huber", "logistic", "multinomial")
        return not (is_smooth and self.ball.startswith("box"))

    def suits_highs(self) -> bool:
        """Whether it is a linear or a quadratic program."""
        if self.loss in ("squared", "huber"):
            return self.ball == "ERM" or (
                self.loss == "huber" and self.ball in ("space 1", "space ∞")
            )
        has_cones = self.ball in ("MMD", "KL", "Neyman", "Pearson", "space 2", "box 2")
        return not (has_cones or self.loss in ("logistic", "multinomial"))

    def loss_and_data(self) -> tuple[Any, np.ndarray]:
        rng, (name, _, rows, size) = np.random.default_rng(0), self
        if name == "quadratic":
            return kd.QuadraticLinear(np.zeros(size)), rng.normal(0.5, 1, (rows, size))
        if name == "newsvendor":
            return kd.Newsvendor(1, 4), rng.exponential(1, (rows, size))
        if name == "portfolio":
            own = rng.normal(np.linspace(0, 0.01, size - 1), 0.03, (rows, size - 1))
            return kd.MeanCVaR(0.2, 10), rng.normal(0, 0.02, (rows, 1)) + own
        x = rng.normal(size=(rows, max(size // 3 - 1, 1) if name == "multinomial" else size - 1))
        y = x[:, :5].sum(axis=1) + rng.normal(size=rows)
        # With no penalty, few rows are fitted exactly, and classes are separable.
        l2 = 0.01 if name in ("logistic", "multinomial") or rows < 3 * size else 0.0
        loss, target = {
            "squared": (kd.SquaredError(l2=l2), y),
            "huber": (kd.Huber(l2=l2), y),
            "absolute": (kd.AbsoluteError(l2=l2), y),
            "pinball": (kd.Pinball(0.8, l2=l2), y),
            "hinge": (kd.Hinge(l2=l2), np.sign(y)),
            "logistic": (kd.Logistic(l2=l2), np.sign(y)),
            "multinomial": (kd.Multinomial(3, l2=l2), np.digitize(y, [-0.7, 0.7])),
        }[name]
        return loss, np.column_stack([x, target])

    def problem(self) -> tuple[Any, np.ndarray, Any]:
        loss, data = self.loss_and_data()
        moving = data[:, : -1 if loss.has_labels else None]
        radius, (kind, _, norm) = 0.1 * float(moving.std()), self.ball.partition(" ")
        if norm:
            box = kd.Box(moving.min(axis=0), moving.max(axis=0))
            order = 1 + (self.loss == "squared")
            # A move of this length in each column is far longer in the other norms.
            radius /= math.sqrt(moving.shape[1]) if norm == "∞" else 1
            domain = box if kind == "box" else "space"
            ball = kd.WassersteinBall(radius, norm=NORMS[norm], order=order, domain=domain)
            return loss, data, ball
        balls = {
            "ERM": None,
            "MMD": kd.MMDBall(0.05),
            "KL": kd.KLBall(0.1),
            "Neyman": kd.ChiSquareBall(0.1),
            "Pearson": kd.ChiSquareBall(0.1, form="pearson"),
            "CVaR": kd.CVaRBall(0.5),
            "TV": kd.TVBall(0.1),
            "support": kd.WassersteinBall(radius, domain="support"),
        }
        return loss, data, balls[kind]

    def ours(self) -> float:
        return kd.solve(*self.problem(), progress=False).value

    def peer(self, solver: str) -> float:
        return by_hand.solve(*self.problem(), solver)


def cells(*words: str) -> Iterator[Cell]:
    for cell in map(Cell._make, product(LOSSES, BALLS, ROWS, SIZES)):
        if cell.is_offered() and all(word in str(cell) for word in words):
            yield cell


def _best_of_some(work: Callable[[], float], pipe: Any) -> None:
    spent = 0.0
    for _ in range(3):
        start = time.perf_counter()
        try:
            value: float | str = work()
        except (ValueError, kd.SolverError, MemoryError) as error:
            value = str(error)
        pipe.send((seconds := time.perf_counter() - start, value))
        if (spent := spent + seconds) > 0.15:
            break
    pipe.send(None)


def measured(work: Callable[[], float], limit: float) -> tuple[float, float | str | None]:
    """Seconds, and the value or the error. None if it was stopped at the limit."""
    context, results = multiprocessing.get_context("fork"), []
    ours, theirs = context.Pipe()
    (child := context.Process(target=_best_of_some, args=(work, theirs))).start()
    while ours.poll(limit) and (result := ours.recv()):
        results.append(result)
    child.kill()
    child.join()
    return min(results, key=lambda each: each[0], default=(limit, None))


def compare(cell: Cell) -> dict[str, Any]:
    seconds, value = measured(cell.ours, MOST_SECONDS)
    row = {**cell._asdict(), "ours": seconds, "peer": math.nan, "status": "peer failed"}
    if not isinstance(value, float):
        return row | {"status": value or "we were stopped"}
    limit = max(min(ENOUGH * seconds, PATIENCE), seconds, 0.1)
    for solver in ["CLARABEL", "HIGHS"][: 1 + cell.suits_highs()]:
        peer_seconds, found = measured(partial(cell.peer, solver), limit)
        # A peer that fails, or misses the value, has not solved the problem.
        if isinstance(found, float) and math.isclose(found, value, rel_tol=1e-4, abs_tol=1e-7):
            limit = min(peer_seconds, limit)
            row |= {"peer": limit, "status": "peer solved"}
        elif found is None and row["status"] != "peer solved":
            row |= {"peer": limit, "status": "peer stopped"}
    return row


def warm_up() -> None:
    """Neither side pays for imports."""
    threadpool_limits(1)
    warnings.simplefilter("ignore")
    for cell in cells("portfolio", "n=30,", "θ=3,"):
        cell.ours(), cell.peer("CLARABEL"), cell.peer("HIGHS")


def against(source: str, words: list[str], most_entries: int) -> None:
    """Our times, beside those of a release. Each stops at 10 s."""
    both, rows = [server(__file__, each, "--serve") for each in (None, source)], []
    for cell in (each for each in cells(*words) if each.rows * each.size <= most_entries):
        # The machine's speed drifts, so the two take turns, and each counts its best.
        times = [[ask(*cell) for ask in both]]
        while len(times) < 4 and np.sum(times) < 3 and np.divide(*np.min(times, axis=0)) > 1.2:
            times.append([ask(*cell) for ask in both])
        rows.append((*cell, *np.min(times, axis=0)))
    table = pd.DataFrame(rows, columns=[*Cell._fields, "ours", "release"])
    table["ratio"] = table.release / table.ours
    print(table.nsmallest(30, "ratio").round(3).to_string(index=False))
    print(
        f"median {table.ratio.median():.2f}; under 0.7: {(table.ratio < 0.7).sum()} of {len(table)}"
    )
    verdict("the worst cell", table.ratio.min(), 0.7)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--table", help="write every cell to this CSV file")
    parser.add_argument("--picture", help="draw every cell in this PNG file")
    parser.add_argument("--against", help="compare with the release in this src folder instead")
    parser.add_argument(
        "--most-entries", type=int, default=10**6, help="of the data, with --against"
    )
    parser.add_argument("--serve", action="store_true", help="time each cell on standard input")
    options = parser.parse_args()
    if options.against:
        return against(options.against, options.words, options.most_entries)
    if options.serve:
        warm_up()
        for line in sys.stdin:
            print(measured(Cell(*json.loads(line)).ours, 10)[0], flush=True)
        return None
    with ProcessPoolExecutor(options.cores, initializer=warm_up) as pool:
        table = pd.DataFrame(pool.map(compare, cells(*options.words)))
    table["ratio"] = table.peer / table.ours
    table["allowance_used"] = table.ours / (1.5 * table.peer + 0.02)
    if options.table:
        table.to_csv(options.table, index=False)
    if options.picture:
        draw(table, LOSSES, BALLS, options.picture)
    print(table.status.value_counts().to_string())
    print(table.nlargest(15, "allowance_used").round(3).to_string(index=False))
    for size, cell in table.groupby(["rows", "size"]):
        print(f"median speed-up at {size}: {cell.ratio.median():.1f}")
    print(f"over the peer's allowance: {(table.allowance_used > 1).sum()} of {len(table)}")
    verdict("median speed-up", table.ratio.median(), 5)
    verdict(
        "worst share of 1.5 times the peer plus 20 ms", table.allowance_used.max(), 1, at_most=True
    )


if __name__ == "__main__":
    main()
