"""Run a study from Python, with the pipeline's own jobs and no files."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from kerneldro.inputs.checks import count
from kerneldro.pipeline.settings import Settings, load_schema, resolve
from kerneldro.pipeline.tables import read_back
from kerneldro.pipeline.target import Kind, Step
from kerneldro.results import ROOT, Results
from kerneldro.studies.base import Study
from kerneldro.studies.loading import Source, forgetting_imports, name_of
from kerneldro.studies.loop import on_progress
from kerneldro.targets.study import headline as study_headline
from kerneldro.targets.study import settings as studies
from kerneldro.targets.study import target as study_target

NAME = "study"
#: The keys that take a function or a class in place of its path.
CODE_KEYS = ("study", "method", "ball", "kernel")


def run_study(study: Source, *, jobs: int = 1, progress: bool = True, **keys: Any) -> Results:
    """Run a study in this process. The numbers are the pipeline's, and no file is written.

    Parameters
    ----------
    study
        A `Study` or its class, the name of a bundled study, or the path of a study's file.
    jobs
        How many processes share the trials. The numbers do not depend on it.
    progress
        Whether to show a progress bar on standard error.
    keys
        A study's keys in config.yaml, such as `n`, `trials`, `choose`, `balls` and `methods`. A
        function or a class may stand in place of its path.

    Returns
    -------
    Results
        With the DataFrames `summary`, `chosen` and `trials`, and `plot(name)` for each of
        `figures`.

    Raises
    ------
    ValueError
        For a mistake in the study, a method or the keys. Most are found before any trial.
    SolverError
        If over 5% of a method's trials fail.

    Examples
    --------
    >>> balls = {"kl": {"radius": [0.01, 0.1]}}
    >>> results = run_study("newsvendor", n=10, trials=20, balls=balls, progress=False)
    >>> results.summary["method"].tolist()
    ['erm', 'kl', 'kl']
    """
    workers, settings = count("jobs", jobs), _settings(study, keys)
    target = study_target.target(NAME, settings, studies.inspected(NAME, settings))
    target.preflight()
    trials = [step for step in target.computed if step.rule.kind is Kind.TRIALS]
    tables: dict[str, pd.DataFrame] = {}
    layout = "{desc} |{bar}| {elapsed} so far, {remaining} left"
    # A little is left over, so that rounding cannot pass the total.
    total = len(trials) + 1e-6
    with tqdm(total=total, desc=name_of(study), bar_format=layout, disable=not progress) as bar:
        token = on_progress.set(bar.update)
        try:
            with forgetting_imports():
                for step in trials:
                    tables |= _performed(step, tables, threads=workers)
        finally:
            on_progress.reset(token)
    for step in target.computed[len(trials) :]:
        tables |= _performed(step, tables)
    named = {name: tables[target.table(name)] for name in [*target.summaries, *target.other_tables]}
    headline = "\n".join(study_headline.of_tables(named["summary"], named["chosen"]))
    return Results(name_of(study), named, target.plots, headline, {})


def _performed(step: Step, tables: dict[str, pd.DataFrame], **more: Any) -> dict[str, pd.DataFrame]:
    inputs = {
        name: pd.concat([tables[path] for path in paths], ignore_index=True)
        for name, paths in step.inputs.items()
    }
    result = step.job.run(**inputs, **more)
    found = result if isinstance(result, dict) else dict.fromkeys(step.outputs, result)
    return {path: read_back(found[name]) for name, path in step.outputs.items()}


def _settings(study: Source, keys: Settings) -> Settings:
    """Check the keys. The schema takes only names, so each function or class gets one meanwhile."""
    kind = study if inspect.isclass(study) else type(study)
    if not (isinstance(study, str) or issubclass(kind, Study) or hasattr(study, "__fspath__")):
        raise ValueError(f"study must be a kd.Study, its class, or its name; got {study!r}")
    code: dict[str, Any] = {}

    def plain(value: Any, key: Any = None) -> Any:
        if key in CODE_KEYS and (callable(value) or isinstance(value, Study)):
            code[name := f"{len(code)}.py:code"] = value
            return name
        if isinstance(value, Mapping):
            return {name: plain(each, name) for name, each in value.items()}
        if isinstance(value, np.ndarray | np.generic | pd.Series):
            return value.tolist()
        if isinstance(value, list | tuple | range):
            return [plain(each, key) for each in value]
        if hasattr(value, "__fspath__"):
            return str(value)
        if not isinstance(value, str | int | float | None):
            raise ValueError(
                f"{key} must be a number, a text or a list, since the tables show it; got a "
                f"{type(value).__name__}. Bind any other value with functools.partial."
            )
        return value

    def restored(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: restored(each) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(restored, value))
        return code.get(value, value) if isinstance(value, str) else value

    schema = load_schema(ROOT)
    given = resolve({"studies": {NAME: plain(keys | {"study": study})}}, schema)
    return dict(restored(studies.completed(given, schema, bundled=())[NAME]))
