"""Pool the evaluations over seeds."""

import numpy as np
import pandas as pd

from kerneldro.targets.arks.headline import headline_size

ORDER = ["erm", "arks", "wrm", "pgd", "lipschitz"]


def summarise(jobs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    keys = ["method", "setting", "attack", "access", "size"]
    proved = {name: (name, "mean") for name in ("proved_error", "error_bound") if name in jobs}
    summary = jobs.groupby(keys).agg(
        split=("split", "first"),
        seeds=("seed", "size"),
        images=("images", "first"),
        error=("error", "mean"),
        seed_se=("error", "sem"),
        rho=("rho", "mean"),
        mean_log_loss=("mean_log_loss", "mean"),
        log_loss_se=("log_loss_se", "mean"),
        mean_smoothed=("mean_smoothed", "mean"),
        confidence_term=("confidence_term", "first"),
        loss_bound=("loss_bound", "first"),
        delta=("delta", "first"),
        certificate=("certificate", "first"),
        **proved,
    )
    # Every seed is tested on the same images, so their noise does not average out.
    from_images = summary["error"] * (1 - summary["error"]) / summary["images"]
    summary.insert(4, "se", np.sqrt(summary["seed_se"].fillna(0) ** 2 + from_images))
    summary = summary.loc[[m for m in ORDER if m in set(jobs["method"])]].reset_index()
    return {"trials": jobs, "summary": summary, "headline": _headline(summary)}


def _headline(summary: pd.DataFrame) -> pd.DataFrame:
    """Return each model's error when clean, and under PGD of the size nearest 0.1."""
    pgd = summary[summary["attack"] == "pgd"].set_index(["method", "setting"])
    size = headline_size(pgd["size"])
    columns: dict[str, pd.Series] = {}
    for name, access, at in [
        ("clean", "white_box", 0),
        ("transferred", "transferred", size),
        ("white_box", "white_box", size),
    ]:
        rows = pgd[(pgd["access"] == access) & (pgd["size"] == at)]
        columns |= {name: rows["error"], f"{name}_se": rows["se"]}
    return pd.DataFrame(columns).assign(pgd_size=size).reset_index()
