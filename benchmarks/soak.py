"""Solve seeded awkward problems, and check every answer in extended precision.

The problems and the checker are in tests/soak. The exit status is 1 if any answer is false, any
solve hangs, or more than 1 in 1,000 end in SolverError.
"""

import argparse
import os
import sys
from collections import Counter
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from soak import driver, own_losses, whole_box

HANG_SECONDS = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("solves", type=int, nargs="?", default=30_000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--cores", type=int, default=os.cpu_count())
    parser.add_argument(
        "--whole-box", action="store_true", help="those seeds that suit an MMD ball on a box"
    )
    parser.add_argument(
        "--missing-codes", action="store_true", help="put a huge code in many rows of one column"
    )
    parser.add_argument(
        "--own-losses", action="store_true", help="write the linear models as the user's own loss"
    )
    options = parser.parse_args()
    seeds, outcomes = range(options.first_seed, options.first_seed + options.solves), []
    run = partial(driver.run, codes=options.missing_codes, as_own=options.own_losses)
    if options.whole_box:
        run, seeds = whole_box.run, filter(whole_box.suits, seeds)
    elif options.own_losses:
        seeds = filter(own_losses.suits, seeds)
    with Pool(options.cores, threadpool_limits, (1,)) as pool:
        for outcome in pool.imap_unordered(run, seeds, chunksize=20):
            outcomes.append(outcome)
            if outcome.faults or outcome.ending == "SolverError" or outcome.seconds > HANG_SECONDS:
                found = "; ".join(outcome.faults) or outcome.message
                print(
                    f"{outcome.case}\n    {outcome.ending}, {outcome.seconds:.1f} s: {found}",
                    flush=True,
                )
    endings, seconds = (
        Counter(each.ending for each in outcomes),
        [each.seconds for each in outcomes],
    )
    false, hangs = (
        sum(bool(each.faults) for each in outcomes),
        sum(np.greater(seconds, HANG_SECONDS)),
    )
    warned = (
        sum(bool(each.message) for each in outcomes) - endings["refused"] - endings["SolverError"]
    )
    print(
        f"{len(outcomes):,} solves: {false} false, {hangs} hangs, {endings['SolverError']} "
        f"SolverErrors, {warned} warned"
    )
    print(
        f"seconds: median {np.median(seconds):.3f}, longest {max(seconds):.1f}; "
        f"{dict(endings.most_common())}"
    )
    sys.exit(bool(false or hangs or endings["SolverError"] * 1000 >= max(len(outcomes), 1001)))


if __name__ == "__main__":
    main()
