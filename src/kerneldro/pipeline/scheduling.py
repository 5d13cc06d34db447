"""Give Snakemake the targets' steps, and make it run those whose records are out of date."""

import math
import pickle
import re
from collections import defaultdict
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

from snakemake.io import ancient
from snakemake.settings.enums import RerunTrigger
from snakemake.settings.types import DeploymentMethod

from kerneldro.inputs.extras import require_torch
from kerneldro.pipeline.records import Records
from kerneldro.pipeline.settings import configuration_errors
from kerneldro.pipeline.target import Kind, Rule, Step, Target


class Schedule:
    def __init__(self, targets: dict[str, Target], outdir: str, workflow: Any) -> None:
        self.targets, self.outdir, self._workflow = targets, Path(outdir).expanduser(), workflow
        # A Snakefile that uses ours as a module may put a prefix before its paths.
        results = workflow.modifier.path_modifier.replace_prefix(self.path("results"))
        self.real_outdir = Path(results).parent
        self.steps = {step.path: step for target in targets.values() for step in target.steps}
        self.rules = {step.rule.name: step.rule for step in self.steps.values()}
        self._values: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._data: set[str] = set()
        for step in self.steps.values():
            self._data.update(step.outputs.values() if step.rule.kind is Kind.DATA else ())
            for name, value in step.wildcards.items():
                self._values[step.rule.name, name].add(value)
        self._checked: set[str] = set()
        self._forced: set[str] = set()
        self._kept: set[str] = set()

    def path(self, relative: str) -> str:
        return str(self.outdir / relative)

    def constraints(self, rule: Rule) -> dict[str, str]:
        """Limit each wildcard to its planned values, so that no two rules claim one file."""
        return {
            name: "|".join(map(re.escape, sorted(self._values[rule.name, name])))
            for name in re.findall(r"\{(\w+)\}", rule.pattern)
        }

    def step(self, rule: Rule, wildcards: Any) -> Step:
        path = rule.pattern.format(**wildcards)
        target = self.steps[path].wildcards["target"]
        # A target is checked only if it is asked for, and never again by a cluster's job.
        if self._workflow.is_main_process and target not in self._checked:
            self._checked.add(target)
            with configuration_errors():
                self._check(self.targets[target])
        return self.steps[path]

    def inputs(self, step: Step) -> dict[str, list[Any]]:
        """Return a step's inputs.

        The data's date is ignored only if the step's record is current, since Snakemake would
        otherwise pass over a step that is forced. A kept step ignores an optional input's date too.
        """
        undated = set() if step.path in self._forced else self._data
        if step.path in self._kept:
            undated = undated | set(step.optional_sources)
        return {
            name: [ancient(self.path(p)) if p in undated else self.path(p) for p in paths]
            for name, paths in step.inputs.items()
        }

    def threads(self, step: Step) -> int:
        """Give a job no more of this machine's cores than its share of its target's work.

        Workers take seconds to start, so jobs that run side by side finish sooner.
        """
        if self._workflow.non_local_exec or self._workflow.remote_exec:
            return step.job.threads()
        share = step.job.seconds / self.targets[step.wildcards["target"]].seconds
        return min(step.job.threads(), math.ceil(share * self._workflow.cores) or 1)

    def packed(self, step: Step) -> BytesIO:
        """Pack a step for its job's script. Snakemake neither compares nor reports this type."""
        return BytesIO(pickle.dumps((step, step.job.call(), self.real_outdir)))

    def _check(self, target: Target) -> None:
        in_conda = DeploymentMethod.CONDA in self._workflow.deployment_settings.deployment_method
        if not in_conda and any(step.rule.needs_torch for step in target.computed):
            require_torch()
        target.preflight()
        records, kept = Records(self.real_outdir), []
        if RerunTrigger.PARAMS not in self._workflow.rerun_triggers:
            solved = (step for step in target.computed if not step.rule.kind.is_derived)
            kept = [step for step in solved if not records.is_missing(step)]
        if any(map(records.other_settings, kept)):
            target = replace(target, has_known_settings=False)
            self.steps[target.page.path] = target.page
        for step in kept:
            self._kept.add(step.path)
            # Snakemake redoes a finished job after it makes a missing input, whatever the dates.
            if any(records.is_missing(self.steps[path]) for path in step.optional_sources):
                self.steps[step.path] = step.without(*step.rule.optional_inputs)
        steps = [step for step in target.steps if step.path not in self._kept]
        outdated = records.outdated(steps)
        forced = [step.path for step in steps if step.path in outdated or records.is_missing(step)]
        self._forced.update(forced)
        self._workflow.dag.forcefiles.update(str(self.real_outdir / path) for path in forced)
