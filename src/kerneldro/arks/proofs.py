"""ARKS without a search: bound the smoothed cross-entropy by the margins' Lipschitz constants.

With margins m_j = logit_j − logit_y of constants L_j, a move of length t leaves a loss of at most
g(t) = ln Σ_j exp(m_j + L_j·t). That is convex, so it lies below its chords, and a line times
exp(−t²/σ) has a closed-form maximum.
"""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from kerneldro.arks.certificates import ROWS_AT_ONCE, Certificate
from kerneldro.arks.layer_bounds import in_double, margin_constants
from kerneldro.arks.smoothing import check_batch, check_finite
from kerneldro.inputs.checks import fraction, non_negative, positive

TRAINING_CHORDS, PROOF_CHORDS = 16, 256
#: Covers the round-off of double precision.
MARGIN = 1e-9
#: Fixed before the data is seen, so that a union bound lets the best one be chosen.
GAMMAS = 2.0 ** (torch.arange(-40, 81, dtype=torch.float64) / 2)


@dataclass(frozen=True, eq=False)
class LipschitzCertificate(Certificate):
    """A proved `Certificate` that bounds the error rate too.

    Attributes
    ----------
    radii
        For each row, no move shorter than this makes it wrong; 0 if it is wrong already.
    mean_smoothed, rows, sigma, loss_bound, delta, is_estimate
        As in `Certificate`.

    Examples
    --------
    >>> model = nn.Linear(1, 2, bias=False)
    >>> model.weight.data = torch.tensor([[-1.0], [1.0]])
    >>> x, labels = torch.full((10_000, 1), 2.0), torch.ones(10_000, dtype=int)
    >>> round(lipschitz_certificate(model, x, labels, 1.0, loss_bound=5).error_bound(rho=1), 2)
    0.27
    """

    radii: Tensor = field(repr=False)

    def error_bound(self, rho: float) -> float:
        """Bound the error rate of every distribution within a mean squared cost `rho`.

        The bound holds with probability 1 − `delta`.

        It is the least of γρ + mean (1 − γr²)₊ over a fixed grid of γ, plus Hoeffding's term.
        """
        at_risk = (1 - GAMMAS[:, None] * self.radii**2).clamp(min=0).mean(dim=1)
        term = math.sqrt(math.log(len(GAMMAS) / self.delta) / (2 * self.rows))
        return min(1.0, float((GAMMAS * non_negative("rho", rho) + at_risk).min()) + term)


def smoothed_bound(model: nn.Module, x: Tensor, labels: Tensor, sigma: float) -> Tensor:
    """Bound sup over z of cross_entropy(model(z), label)·exp(−‖z − x‖²/σ) from above, for each row.

    It is differentiable, and costs one forward pass. It works in the model's own precision; for a
    proof, use `lipschitz_certificate`.

    Parameters
    ----------
    model
        A `LipschitzNetwork`, or any model that `lipschitz_certificate` takes.
    x, labels
        A batch, and each row's class, counted from 0.
    sigma
        The kernel's bandwidth.

    Returns
    -------
    Tensor
        A tensor of shape (len(x),).

    Raises
    ------
    ValueError
        For an unknown layer, or labels that do not fit.

    Examples
    --------
    >>> model, x, labels = nn.Linear(3, 2), torch.ones(1, 3), torch.tensor([0])
    >>> bool(smoothed_bound(model, x, labels, 1.0) > nn.functional.cross_entropy(model(x), labels))
    True
    """
    check_batch(x)
    return _supremum(
        *_margins(model, x, labels), positive("sigma", sigma), TRAINING_CHORDS, math.inf
    )


def lipschitz_certificate(
    model: nn.Module,
    x: Tensor,
    labels: Tensor,
    sigma: float,
    *,
    loss_bound: float,
    delta: float = 0.05,
) -> LipschitzCertificate:
    """Prove ARKS's certificate for cross-entropy, and a bound on the error rate.

    The constants come from the weights, in double precision, however they were trained. The proof
    is for the model in eval mode, in exact arithmetic, and for moves in any direction.

    Parameters
    ----------
    model
        A `torch.nn.Sequential` of dense, convolution, pooling and common activation layers.
    x, labels
        held-out rows, and their classes.
    sigma, loss_bound, delta
        The kernel's bandwidth, where the loss is clipped, and the chance that a bound may fail.

    Returns
    -------
    LipschitzCertificate

    Raises
    ------
    ValueError
        For a layer whose constant is not known. The message lists the known ones.

    Examples
    --------
    >>> model = nn.Linear(1, 2, bias=False)
    >>> model.weight.data = torch.tensor([[-1.0], [1.0]])
    >>> x, labels = torch.tensor([[2.0], [-0.5]]), torch.tensor([1, 1])
    >>> lipschitz_certificate(model, x, labels, 1.0, loss_bound=5).radii.float()
    tensor([2., 0.])
    """
    check_batch(x)
    _check_labels(labels, len(x))
    sigma = positive("sigma", sigma)
    ceiling = positive("loss_bound", loss_bound)
    delta = fraction("delta", delta)
    with torch.no_grad():
        exact, total, radii = in_double(model), 0.0, []
        for rows, truth in zip(
            x.split(4 * ROWS_AT_ONCE), labels.cpu().split(4 * ROWS_AT_ONCE), strict=True
        ):
            margins, constants = _margins(exact, rows.cpu().double().clone(), truth)
            check_finite("the model's output", margins.clamp(min=0))
            constants = constants * (1 + MARGIN)
            total += float(_supremum(margins, constants, sigma, PROOF_CHORDS, ceiling).sum())
            radii.append(torch.where(margins < 0, -margins / constants, 0).amin(dim=1))
    return LipschitzCertificate(
        total / len(x), len(x), sigma, ceiling, delta, False, torch.cat(radii)
    )


def _check_labels(labels: Tensor, rows: int) -> None:
    if not isinstance(labels, Tensor) or labels.shape != (rows,) or labels.is_floating_point():
        raise ValueError(
            f"labels must be a tensor of {rows} integer variables, one for each row of x"
        )


def _margins(model: nn.Module, x: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return each rival's margin and its constant. The true class has a margin of −∞."""
    _check_labels(labels, len(x))
    logits, labels = model(x), labels.long()
    if logits.ndim != 2 or len(logits) != len(x) or logits.shape[1] < 2:
        raise ValueError(
            "the model must give a logit for each of two or more classes; got shape "
            f"{tuple(logits.shape)}"
        )
    if not ((labels >= 0) & (labels < logits.shape[1])).all():
        raise ValueError(f"labels must lie from 0 to {logits.shape[1] - 1}")
    logits, true = logits.to(torch.promote_types(logits.dtype, torch.float32)), labels[:, None]
    margins = (logits - logits.gather(1, true)).scatter(1, true, -math.inf)
    return margins, margin_constants(model, logits)[labels]


def _supremum(
    margins: Tensor, constants: Tensor, sigma: float, chords: int, ceiling: float
) -> Tensor:
    """Return an upper bound on the supremum over t ≥ 0 of min(g(t), ceiling)·exp(−t²/σ)."""
    steepest = constants.amax(dim=1, keepdim=True)
    # The slope of ln g is at most L, so the product falls from t = Lσ/2 on.
    reach = (steepest.detach() * sigma / 2).clamp(1e-6 * sigma**0.5, 6 * sigma**0.5)
    t = reach * torch.linspace(0, 1, chords + 1).to(margins)
    rivals = (margins[:, None] + constants[:, None] * t[..., None]).logsumexp(dim=2)
    heights = torch.logaddexp(rivals, torch.zeros_like(rivals))
    # If the nodes stop short of that, g rises on no faster than its steepest margin.
    tail = steepest * (steepest * sigma / 2 > reach)
    slopes = torch.cat([heights.diff(dim=1) / t.diff(dim=1), tail], dim=1)
    with torch.no_grad():
        starts = heights - slopes * t
        root = torch.hypot(starts, slopes * math.sqrt(2 * sigma))
        peaks = torch.where(
            starts > 0, sigma * slopes / (root + starts), (root - starts) / (2 * slopes)
        )
        ends = torch.cat([t[:, 1:], torch.full_like(reach, math.inf)], dim=1)
        peaks = peaks.nan_to_num(0, 0, 0).clamp(t, ends)
    products = (heights + slopes * (peaks - t)) * torch.exp(-(peaks**2) / sigma)
    if ceiling < math.inf:
        products = torch.minimum(products, ceiling * torch.exp(-(t**2) / sigma))
    return products.amax(dim=1)
