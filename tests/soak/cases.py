"""Seeded awkward problems, as plain numbers. Every loss and ball belongs in these lists."""

from dataclasses import dataclass, field

import numpy as np

REGRESSION = ["squared", "absolute", "pinball", "huber"]
CLASSIFICATION = ["logistic", "hinge", "multinomial"]
LINEAR = REGRESSION + CLASSIFICATION
LOSSES = [*LINEAR, "quadratic", "mean_cvar", "newsvendor", "piecewise", "smooth", "convex"]
AFFINE_IN_Z = ["absolute", "pinball", "hinge", "quadratic", "mean_cvar", "newsvendor", "piecewise"]
BALLS = {
    "erm": LOSSES,
    "mmd": LOSSES,
    "support": LOSSES,
    "neyman": LOSSES,
    "pearson": LOSSES,
    "kl": LOSSES,
    "cvar": LOSSES,
    "tv": LOSSES,
    "space": [*AFFINE_IN_Z, "huber", "logistic", "multinomial"],
    "box": AFFINE_IN_Z,
    "order2": ["squared"],
}
PAIRS = [(loss, ball) for ball, losses in BALLS.items() for loss in losses]
FLAWS = [
    "repeated rows", "constant", "nearly constant", "collinear", "nearly collinear", "offset",
    "heavy tails", "huge row", "zero weights", "few rows", "scale", "column scales", "ties",
    "perfect fit",
]  # fmt: skip

#: Up to here the checker finds the kernel's matrix to 60 digits, and past it to 19.
MOST_EXACT_ROWS = 60


@dataclass
class Case:
    seed: int
    loss: str
    ball: str
    radius: float
    data: np.ndarray
    weights: np.ndarray
    flaws: list
    extra: np.ndarray | None = None
    #: The loss's and the ball's own numbers.
    options: dict = field(default_factory=dict)
    #: The rows that hold a code for a missing value.
    coded: tuple = ()
    #: Whether a linear model is written out as the user's own loss.
    is_own: bool = False
    #: How many times the solver is given each row. The checker sees it once.
    copies: int = 1
    tol: float = 1e-8

    @property
    def support(self):
        return self.data if self.extra is None else np.vstack([self.data, self.extra])

    def __str__(self):
        shown = {key: value for key, value in self.options.items() if np.isscalar(value)}
        bounded = ", own" * self.is_own + ", bounded" * ("low" in self.options)
        return (
            f"seed {self.seed}: {self.loss}{bounded}, {self.ball} {self.radius:.1e}, "
            f"{self.data.shape}, {self.flaws}, {shown}"
        )


def draw(seed, codes=False, varied=False):
    """With `varied`, some are long or wide, and some write a huge number for no limit."""
    rng, variety = np.random.default_rng(seed), np.random.default_rng([seed, 2])
    loss, ball = PAIRS[seed % len(PAIRS)]
    flaws = [str(flaw) for flaw in rng.choice(FLAWS, rng.integers(1, 4), replace=False)]
    columns = int(rng.integers(1, 4 if loss == "newsvendor" else 6))
    rows = int(rng.integers(2, columns + 3) if "few rows" in flaws else rng.integers(8, 30))
    shape = _shape(variety, loss, ball) if varied else None
    rows, columns = shape or (rows, columns)
    data, scale = _table(rng, loss, rows, columns, flaws)
    weights = rng.integers(1, 4, rows).astype(float) if rng.random() < 0.3 else np.ones(rows)
    if "zero weights" in flaws:
        weights[2:] *= rng.random(rows - 2) < 0.7
        weights = np.roll(weights, 1) if rng.random() < 0.5 else weights
    radius = 0.0 if ball == "erm" else float(10 ** rng.uniform(-8, 3))
    if ball in ("support", "space", "box", "order2"):
        radius *= scale if rng.random() < 0.8 else 1
    case = Case(seed, loss, ball, radius, data, weights, flaws)
    if codes:
        _code_missing_values(rng, case)
    _loss_options(rng, case, scale)
    _ball_options(rng, case, scale)
    if ball == "mmd" and rows > MOST_EXACT_ROWS:
        case.radius = float(10 ** variety.uniform(-2.5, 0))
    if varied and variety.random() < 0.2:
        _huge_limits(variety, case)
    is_plain = varied and not shape and data.shape[1] <= 4 and "low" not in case.options
    if is_plain and (loss, ball) == ("absolute", "mmd") and seed // len(PAIRS) % 8 == 0:
        case.copies, case.tol, case.extra = 1 + 100_000 // rows, 1e-2, None
        case.radius, case.options["kernel"] = 0.2, "gaussian"
    return case


def _shape(rng, loss, ball):
    """Rows and columns, or None for the usual ones. The checker's cost sets the limits."""
    kind, moves_mass = rng.random(), ball in ("support", "space", "box", "order2")
    if kind < (0.2 if ball == "mmd" else 0.03):
        most = 200 if moves_mass or loss == "convex" else 3000
        most = 80 if moves_mass and loss == "convex" else most  # CVXPY has a row for each pair.
        return int(np.exp(rng.uniform(np.log(50), np.log(most)))), int(rng.integers(1, 4))
    if kind > 0.97 and loss != "newsvendor":
        most = 25 if loss in ("multinomial", "convex") or ball == "box" else 120
        return int(rng.integers(8, MOST_EXACT_ROWS)), int(rng.integers(12, most))
    return None


def _huge_limits(rng, case):
    """In place of each infinite limit, and in one more row of constraints."""
    options, size = case.options, len(case.options.get("low", []))
    huge = float(rng.choice([1e10, 1e15, 1e20, 1e30, 1e100, 1e300, np.finfo(float).max]))
    size = size or {"mean_cvar": 1, "newsvendor": 0}.get(case.loss, -np.inf) + case.data.shape[1]
    if size > 0:
        for side in {"low", "high"} & set(options):
            options[side] = options[side].clip(-huge, huge)
        if "limits" in options:
            options["limits"] = tuple(np.clip(options["limits"], -huge, huge))
        options["loose_row"], options["huge"] = rng.integers(-1, 2, size), huge


def _table(rng, loss, rows, columns, flaws):
    x = (
        rng.standard_t(1.5, (rows, columns))
        if "heavy tails" in flaws
        else rng.normal(size=(rows, columns))
    )
    x = np.round(x) if "ties" in flaws else x
    noise = (
        0 if "perfect fit" in flaws else rng.standard_t(1.5 if "heavy tails" in flaws else 30, rows)
    )
    y = x @ rng.normal(size=columns) + noise
    added = []
    if loss != "newsvendor":
        if "constant" in flaws:
            added.append(np.full(rows, rng.normal()))
        if "nearly constant" in flaws:
            added.append(
                rng.dirichlet(np.ones(4), rows).sum(axis=1)
                + rng.choice([0, 1e-14, 1e-9]) * rng.normal(size=rows)
            )
        if "collinear" in flaws:
            added.append(x @ rng.integers(-2, 3, columns) + rng.choice([0, 1]))
        if "nearly collinear" in flaws:
            added.append(x[:, 0] + 10 ** rng.uniform(-14, -3) * rng.normal(size=rows))
    labelled = loss in CLASSIFICATION
    has_target = loss in REGRESSION or loss == "convex"
    table = np.column_stack([x, *added, *[y] * has_target])
    if loss == "newsvendor":
        table = np.abs(table)
    if "huge row" in flaws:
        table[0] *= np.where(rng.random(table.shape[1]) < 0.7, 10 ** rng.uniform(3, 9), 1)
    if "offset" in flaws:
        table[:, rng.integers(table.shape[1])] += 10 ** rng.uniform(2, 12 if loss in LINEAR else 6)
    scale = float(10 ** rng.uniform(-6, 6)) if "scale" in flaws else 1.0
    table *= scale
    if "column scales" in flaws:
        table *= 10 ** rng.uniform(-6, 6, table.shape[1])
    if labelled:
        labels = (
            np.digitize(y, np.quantile(y, [0.35, 0.7]))
            if loss == "multinomial"
            else 2.0 * (y > 0) - 1
        )
        table = np.column_stack([table, labels])
    if "repeated rows" in flaws:
        table[rows // 2 :] = table[rng.integers(rows // 2, size=rows - rows // 2)]
    return table, scale


def _code_missing_values(rng, case):
    """Put a huge code in many rows of one column: at random, or in one class only."""
    data, labelled = case.data, case.loss in CLASSIFICATION
    column, rows = rng.integers(data.shape[1] - labelled), np.arange(len(data))
    if labelled and rng.random() < 0.7:
        rows = rows[data[:, -1] == rng.choice(data[:, -1])]
    case.coded = tuple(rows[rng.random(len(rows)) < rng.uniform(0.1, 0.8)].tolist())
    sign = 1 if case.loss == "newsvendor" else rng.choice([-1, 1])
    data[case.coded, column] = sign * 10 ** rng.uniform(2, 12) * np.ptp(data[:, column])
    sizes = np.random.default_rng([case.seed, 1])
    if sizes.random() < 0.4:  # Huge values of many sizes, with no gap to give them away.
        data[case.coded, column] *= 10 ** sizes.uniform(-sizes.uniform(0, 9), 0, len(case.coded))
    case.flaws.append("missing codes")


def _loss_options(rng, case, scale):
    options, columns = case.options, case.data.shape[1]
    if case.loss in LINEAR:
        options["l2"] = float(
            10 ** rng.uniform(-4, 0)
            * (rng.random() < (0.7 if case.loss in CLASSIFICATION else 0.3))
        )
        if rng.random() < 0.2:
            size = columns * (3 if case.loss == "multinomial" else 1)
            options["low"], options["high"] = (
                rng.choice([-np.inf, -1, 0], size),
                rng.choice([np.inf, 0.5, 2], size),
            )
            if rng.random() < 0.5:
                options["row"] = rng.integers(0, 2, size) * (
                    np.arange(size) % columns < columns - 1
                )
                options["limits"] = (
                    (0.25 * options["row"].sum(),) * 2 if rng.random() < 0.5 else (-np.inf, 0.1)
                )
    if case.loss == "pinball":
        options["quantile"] = float(rng.choice([0.1, 0.5, 0.9]))
    if case.loss == "huber":
        options["delta"] = float(scale * 10 ** rng.uniform(-2, 1))
    if case.loss == "quadratic":
        options["v"] = rng.normal(size=columns) * rng.choice([0, scale])
    if case.loss == "mean_cvar":
        options |= {
            "alpha": float(rng.choice([0.05, 0.2, 0.5])),
            "weight": float(rng.choice([1, 10])),
        }
    if case.loss == "newsvendor":
        options |= {
            "holding": rng.uniform(0.5, 2, columns),
            "backorder": rng.uniform(0.5, 9, columns),
        }
        if rng.random() < 0.5:
            options["row"], options["limits"] = np.ones(columns), (-np.inf, 0.5 * scale * columns)
    if case.loss == "piecewise":
        options["tensor"] = rng.normal(size=(int(rng.integers(1, 5)), columns + 1, 4))
        options["low"], options["high"] = np.full(3, -1.0), np.full(3, 2.0)
    if case.loss == "smooth" and rng.random() < 0.3:
        options["low"], options["high"] = (
            np.full(columns, -0.1 * scale),
            np.full(columns, 0.1 * scale),
        )


def _ball_options(rng, case, scale):
    options, data = case.options, case.data
    movable = np.arange(data.shape[1]) < data.shape[1] - (case.loss in CLASSIFICATION)
    spread = np.median(np.abs(data - np.median(data, axis=0)), axis=0) * movable
    if case.ball in ("mmd", "support") and rng.random() < 0.5:
        picked = data[rng.integers(len(data), size=rng.integers(1, 15))]
        case.extra = picked + rng.choice([0.2, 2]) * spread * rng.normal(size=picked.shape)
    if case.ball == "mmd":
        options["kernel"] = str(rng.choice(["gaussian", "gaussian", "laplace", "matern"]))
    if case.ball in ("support", "space", "box", "order2"):
        options["norm"] = float(rng.choice([1, 2, np.inf]))
    if case.ball == "support":
        options["order"] = int(rng.choice([1, 1, 2]))
    if case.ball == "box":
        low, high = (rng.choice([0, 1, np.inf], movable.sum()) for _ in range(2))
        room = np.where(spread > 0, spread, scale)[movable]
        options["box"] = (
            data.min(axis=0)[movable] - low * room,
            data.max(axis=0)[movable] + high * room,
        )
