"""Solve seeded awkward problems, and check every answer in extended precision.

The problems and the checker are in tests/soak. The exit status is 1 if any answer is false, any
solve hangs, or more than 5 in 1,000 end in SolverError.
"""

import argparse
import os
import sys
import traceback
from collections import Counter
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from soak import ambiguity, decisions, driver, large_numbers, own_losses, whole_box

HANG_SECONDS = 20


def run_one(options: argparse.Namespace, seed: int) -> driver.Outcome:
    codes = options.missing_codes or seed % 3 == 0
    try:
        if options.ambiguity:
            return ambiguity.run(seed)
        if options.large_numbers:
            return large_numbers.run(seed)
        if options.decisions:
            return decisions.run(seed)
        if options.whole_box:
            return whole_box.run(seed)
        return driver.run(seed, codes, options.own_losses, varied=True)
    except Exception:  # A crash counts as false, and must not cost the other seeds' results.
        return driver.Outcome(f"seed {seed}", "crashed", 0.0, [traceback.format_exc()])


def tally(name: str, outcomes: list[driver.Outcome]) -> bool:
    """Print one line. True if these outcomes meet the target."""
    seconds = [each.seconds for each in outcomes]
    false = sum(bool(each.faults) for each in outcomes)
    hangs = sum(np.greater(seconds, HANG_SECONDS))
    errors = sum(each.status == "SolverError" for each in outcomes)
    refused = sum(each.status == "refused" for each in outcomes)
    warned = sum(bool(each.message) for each in outcomes) - refused - errors
    print(
        f"{len(outcomes):,} {name}: {false} false, {hangs} hangs, {errors} SolverErrors, {refused} "
        f"refused, {warned} warned; median {np.median(seconds):.3f} s, longest {max(seconds):.1f} s"
    )
    return not (false or hangs or errors * 1000 > 5 * max(len(outcomes), 1000))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("solves", type=int, nargs="?", default=20_000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--cores", type=int, default=os.cpu_count())
    parser.add_argument(
        "--whole-box", action="store_true", help="those seeds that suit an MMD ball on a box"
    )
    parser.add_argument(
        "--missing-codes",
        action="store_true",
        help="put a huge code in many rows of one column in every problem, not in a third",
    )
    parser.add_argument(
        "--own-losses", action="store_true", help="write the linear models as the user's own loss"
    )
    parser.add_argument(
        "--decisions", action="store_true", help="second stages, integer variables and risk limits"
    )
    parser.add_argument(
        "--ambiguity", action="store_true", help="groups, own balls, costs and bandwidths"
    )
    parser.add_argument(
        "--large-numbers", action="store_true", help="offsets, big M and large rows"
    )
    options = parser.parse_args()
    seeds, outcomes = range(options.first_seed, options.first_seed + options.solves), []
    if options.whole_box or options.own_losses:
        seeds = filter(whole_box.suits if options.whole_box else own_losses.suits, seeds)
    with Pool(options.cores, threadpool_limits, (1,)) as pool:
        for outcome in pool.imap_unordered(partial(run_one, options), seeds, chunksize=20):
            outcomes.append(outcome)
            if outcome.faults or outcome.status == "SolverError" or outcome.seconds > HANG_SECONDS:
                found = "; ".join(outcome.faults) or outcome.message
                print(
                    f"{outcome.case}\n    {outcome.status}, {outcome.seconds:.1f} s: {found}",
                    flush=True,
                )
    wins = Counter(name for each in outcomes for name in each.winners)
    for name, count in wins.most_common():
        print(f"{name:<25}{count:>7,}")
    for name, has_codes in [("plain", False), ("with codes", True)]:
        if some := [each for each in outcomes if ("missing codes" in each.case) == has_codes]:
            tally(name, some)
    sys.exit(not tally("in all", outcomes))


if __name__ == "__main__":
    main()
