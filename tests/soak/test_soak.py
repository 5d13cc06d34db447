"""A quick share of the soak, and proof that its checker can fail."""

from dataclasses import replace

import numpy as np
import pytest

import kerneldro as kd
from kerneldro.balls.base import Ball
from kerneldro.losses.base import Loss
from soak import ambiguity, cases, checker, driver, own_losses, whole_box

#: Each of these once gave a false bound, or a false refusal.
KEPT = [101693, 105163, 111744, 122881, 110016, 1313, 1629, 1813, 4300, 7147, 13769, 20370, 22391]
KEPT += [6749, 8090, 8578, 2015556, 2028062, 3017442, 3024816, 4004087, 5026438, 7026706]
KEPT_WITH_CODES = [792, 1630, 6338, 7986, 8412, 19249]
#: Without codes, and with them.
KEPT_AS_OWN = (
    [257, 457, 491, 1371, 1423, 5028],
    [127, 558, 1347, 1969, 3999, 4122, 5220, 6602, 12769],
)
#: As a ConvexLoss, these go to Clarabel, which stops short of the tolerance on their awkward data.
BEYOND_CLARABEL = ({5, 29, 153}, {178})


def test_the_checker_tells_a_true_refusal_from_a_false_one():
    assert [driver.run(seed)[1:4:2] for seed in (1004482, 1014460)] == [("refused", [])] * 2
    overlapping = plain_case("kl")
    overlapping.loss, overlapping.data[:, -1] = "logistic", np.resize([1, -1], 15)
    assert checker.refusal_faults(overlapping, "the classes are separable")


#: Thin feasible sets, last bits, a riskless asset, and a ConvexLoss with a tiny value.
HARD = [104926, 106022, 112684, 113666, 125211, 108430, 202479, 128840, 109485]
HARD += [114339, 1029548, 2016189, 2020292]


@pytest.mark.parametrize("seed", HARD)
def test_hard_problems_are_certified(seed):
    outcome = driver.run(seed)
    assert outcome.status not in ("SolverError", "refused")
    assert outcome.faults == []


def test_a_users_loss_whose_minimum_may_be_missed_is_refused():
    assert "no lower bound can be trusted" in driver.run(123977).message
    assert "could not certify" in driver.run(108008).message


@pytest.mark.parametrize("share", range(3))
def test_no_bound_is_false(share):
    seeds = [*range(share * len(cases.PAIRS), (share + 1) * len(cases.PAIRS)), *KEPT[share::3]]
    outcomes = [driver.run(seed) for seed in seeds]
    assert [(each.case, each.faults) for each in outcomes if each.faults] == []
    assert sum(each.status == "SolverError" for each in outcomes) <= 1


def test_no_bound_is_false_beside_codes_for_missing_values():
    seeds = [*range(0, len(cases.PAIRS), 3), *KEPT_WITH_CODES]
    outcomes = [driver.run(seed, codes=True) for seed in seeds]
    assert [(each.case, each.faults) for each in outcomes if each.faults] == []
    # Which of the hardest are certified depends on the processor's round-off.
    assert sum(each.status == "SolverError" for each in outcomes) <= 2


@pytest.mark.parametrize("codes", [False, True])
def test_no_bound_is_false_for_linear_models_written_by_the_user(codes):
    share = list(filter(own_losses.suits, range(2 * len(cases.PAIRS))))[codes::5]
    outcomes = [driver.run(seed, codes, as_own=True) for seed in share + KEPT_AS_OWN[codes]]
    assert [(each.case, each.faults) for each in outcomes if each.faults] == []
    # The kept seeds were chosen for being hard, so only the others must be solved.
    failed = {
        seed for seed, each in zip(share, outcomes, strict=False) if each.status == "SolverError"
    }
    assert failed <= BEYOND_CLARABEL[codes]


@pytest.mark.parametrize("seed", [145, 384, 871, 874, 878, 991, 1237, 1359])
def test_no_bound_on_a_whole_box_is_false(seed):
    outcome = whole_box.run(seed)
    assert (outcome.status, outcome.faults) == ("exchange", [])


def test_every_loss_and_ball_takes_part():
    drawn = [cases.draw(seed) for seed in range(len(cases.PAIRS))]
    used = {type(make(case)) for case in drawn for make in (driver.make_loss, driver.make_ball)}
    used |= {type(ambiguity.Case(seed).make_ball()) for seed in range(len(ambiguity.PAIRS))}
    used |= {driver.AnyMeanCVaR.__base__}
    public = [getattr(kd, name) for name in kd.__all__]
    kinds = {kind for kind in public if isinstance(kind, type) and issubclass(kind, Loss | Ball)}
    assert kinds - used == {kd.LinearLoss, kd.DivergenceBall}  # These two are for subclassing.


def plain_case(ball):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(15, 3))
    options = {
        "l2": 0.0,
        "norm": 2.0,
        "order": 1,
        "kernel": "gaussian",
        "box": (data.min(0), data.max(0)),
    }
    loss = "squared" if ball == "order2" else "absolute"
    return cases.Case(
        0, loss, ball, 0.0 if ball == "erm" else 0.1, data, np.ones(15), [], None, options
    )


@pytest.mark.parametrize("ball", cases.BALLS)
def test_the_checker_catches_each_kind_of_lie(ball):
    case = plain_case(ball)
    honest = driver.solve(case)
    assert checker.faults(case, honest) == []

    def caught(lie, **options):
        return " ".join(checker.faults(case, lie, **options))

    low = honest.value * (1 - 1e-7)
    assert "below theta's worst case" in caught(
        replace(honest, value=low, lower_bound=low, weights=None)
    )
    assert "the gap is" in caught(replace(honest, lower_bound=honest.value * (1 - 1e-5)))
    poor = kd.worst_case(
        driver.make_loss(case), honest.theta + 0.2, case.data, driver.make_ball(case)
    )
    assert "is beaten" in caught(poor)
    if ball != "erm":
        farther = driver.solve(replace(case, radius=0.1001))
        assert "distribution is at" in caught(farther) or "transport costs" in caught(farther)


def test_no_bound_is_false_on_long_or_wide_data_or_beside_huge_limits():
    drawn = [cases.draw(seed, varied=True) for seed in range(600)]
    long = [case for case in drawn if 60 < len(case.data) < 400][:6]
    wide = [case for case in drawn if case.data.shape[1] > 12][:6]
    huge = [case for case in drawn if "huge" in case.options][:12]
    assert (len(long), len(wide), len(huge)) == (6, 6, 12)
    outcomes = [driver.run(case.seed, varied=True) for case in long + wide + huge]
    assert [(each.case, each.faults) for each in outcomes if each.faults] == []
    assert all(each.winners for each in outcomes if each.status != "refused")


def test_the_checker_catches_a_low_value_on_many_points():
    case = replace(plain_case("mmd"), data=np.random.default_rng(0).normal(size=(100, 3)))
    case.weights = np.ones(100)
    honest, smaller = driver.solve(case), driver.solve(replace(case, radius=0.0999))
    assert checker.faults(case, honest) == []
    assert "below theta's worst case" in " ".join(checker.faults(case, smaller))


def test_the_checker_holds_theta_to_an_equality_beside_huge_limits():
    case = plain_case("kl")
    case.options |= {"row": np.ones(3), "limits": (1, 1), "loose_row": np.ones(3), "huge": 1e20}
    honest = driver.solve(case)
    assert checker.faults(case, honest) == []
    lie = replace(honest, theta=honest.theta * (1 - 1e-8))
    assert "theta breaks its constraints" in checker.faults(case, lie)


def test_a_row_that_only_appears_with_a_code_still_counts_for_the_rank():
    outcome = driver.run(2001477, codes=True, varied=True)
    assert outcome.faults == []
    assert "columns 0, 5 are so nearly collinear" in outcome.message


def test_a_column_that_sums_shares_is_dependent_on_thousands_of_tied_rows():
    with pytest.warns(kd.PrecisionWarning, match="nearly collinear"):
        assert driver.solve(cases.draw(3001862, varied=True)).gap < 1e-7


@pytest.mark.parametrize("seed", [5001384, 5002482, 5007972, 5009070, 1003688])
def test_a_roomy_box_is_certified_in_any_norm_and_with_separable_classes(seed):
    outcome = driver.run(seed, codes=seed % 3 == 0, varied=True)
    assert (outcome.winners[:1], outcome.faults) == (("interior_point",), [])


def test_a_dependent_column_beside_a_nearly_dependent_one_needs_no_cvxpy():
    outcome = driver.run(5002136, varied=True)
    assert (outcome.status, outcome.faults) == ("pivoting", [])


@pytest.mark.parametrize("seed", [8000717, 8001424])
def test_theta_is_rounded_to_suit_the_rows_at_a_kink(seed):
    outcome = driver.run(seed, varied=True)
    assert (outcome.faults, outcome.message) == ([], "")


def test_an_equality_beside_huge_codes_does_not_keep_the_start_wild():
    outcome = driver.run(9003375, codes=True, varied=True)
    assert (outcome.status, outcome.faults) == ("interior_point", [])
