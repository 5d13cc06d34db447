"""What Figure 2's jobs use, beside what they ask of a cluster."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

from measuring import peak_megabytes, settings, timed

from kerneldro.targets.figure2 import target, trials


def measure(d: int, n: int) -> str:
    job = target.job(settings("figure2", trials=max(3, 2000 // n)), "1", str(d), str(n), "all", "0")
    seconds, _ = timed(partial(trials.run, **job.settings, threads=1))
    return (
        f"d = {d}, n = {n}: {seconds / job.settings['trials']:.3f} s a trial, "
        f"{seconds / job.seconds:.0%} of its estimate; {peak_megabytes():.0f} MB of "
        f"{job.mem_mb(1, 1)} asked"
    )


if __name__ == "__main__":
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh_process:
        for d, n in product([2, 5, 100], [10, 200, 2000]):
            print(fresh_process.submit(measure, d, n).result())
