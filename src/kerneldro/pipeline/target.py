"""The description of a target, which the Snakemake rules, `bundle` and `verify` all read.

Every path here is relative to `outdir`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

from kerneldro.catalogue import BALLS
from kerneldro.pipeline.planning import Job
from kerneldro.pipeline.provenance import file_of
from kerneldro.pipeline.settings import Settings

FOLDER = "results/{target}"


class Kind(Enum):
    """What a step makes."""

    #: The data, read and checked.
    DATA = auto()
    #: A table of trials, any of which can run alone.
    TRIALS = auto()
    #: Any other result of solving or training.
    FIT = auto()
    SUMMARY = auto()
    FIGURE = auto()
    TEXT = auto()

    @property
    def is_derived(self) -> bool:
        """Return whether such a step needs only stored tables, and none of the user's code."""
        return self in (Kind.SUMMARY, Kind.FIGURE, Kind.TEXT)


def tables(*names: str, **paths: str) -> dict[str, str]:
    """Return a rule's CSV outputs, by their names in its function's result."""
    return {name: f"{FOLDER}/{path}.csv" for name, path in ({n: n for n in names} | paths).items()}


@dataclass(frozen=True, eq=False)
class Rule:
    """One Snakemake rule. Its outputs and its stem are patterns with the same wildcards."""

    name: str
    kind: Kind
    outputs: Mapping[str, str]
    #: Names its jobs' logs, timings and records.
    stem: str
    #: It is too short to send to a cluster.
    is_local: bool = False
    needs_torch: bool = False
    #: Holds its logs and timings.
    folder: str = FOLDER
    #: Inputs that only save time: its jobs give the same tables without them.
    optional_inputs: tuple[str, ...] = ()

    @property
    def pattern(self) -> str:
        """Return the pattern of its first output, whose path identifies a step."""
        return next(iter(self.outputs.values()))

    @classmethod
    def of_trials(cls, name: str, stem: str, **more: Any) -> "Rule":
        return cls(name, Kind.TRIALS, tables(table=f"jobs/{stem}"), stem, **more)

    def step(
        self,
        target: str,
        job: Job,
        inputs: Mapping[str, Sequence[str]] | None = None,
        priority: int = 0,
        **wildcards: Any,
    ) -> "Step":
        spelt = {name: str(value) for name, value in wildcards.items()} | {"target": target}
        listed = {name: list(paths) for name, paths in (inputs or {}).items()}
        return Step(self, spelt, job, listed, priority)


class Step(NamedTuple):
    """One job of a rule, with the files that it reads."""

    rule: Rule
    wildcards: dict[str, str]
    job: Job
    #: By the names of the function's parameters.
    inputs: dict[str, list[str]]
    priority: int

    @property
    def outputs(self) -> dict[str, str]:
        return {name: path.format(**self.wildcards) for name, path in self.rule.outputs.items()}

    @property
    def path(self) -> str:
        return self.rule.pattern.format(**self.wildcards)

    @property
    def sources(self) -> list[str]:
        return [path for paths in self.inputs.values() for path in paths]

    @property
    def optional_sources(self) -> list[str]:
        return [path for name in self.rule.optional_inputs for path in self.inputs.get(name, ())]

    @property
    def record(self) -> str:
        """Return where it stores what made its outputs."""
        return f"{FOLDER}/records/{self.rule.stem}.json".format(**self.wildcards)

    def without(self, *names: str) -> "Step":
        """Return the same step, less these inputs."""
        return self._replace(inputs={k: v for k, v in self.inputs.items() if k not in names})

    def passing(self, *names: str) -> dict[str, list[str]]:
        """Return these of its outputs, as another step's inputs of the same names."""
        return {name: [self.outputs[name]] for name in names}


def pooled(steps: Sequence[Step]) -> dict[str, list[str]]:
    """Return the inputs of a summary of these steps' tables."""
    return {"jobs": [step.path for step in steps]}


def cited(balls: Sequence[str]) -> list[str]:
    return [str(BALLS[ball].reference) for ball in balls if ball in BALLS]


class Plot(NamedTuple):
    """A function that draws the figure `name` from its target's `tables`, taken by name."""

    name: str
    function: str
    tables: list[str]
    caption: str


PLOT = Rule(
    "plot",
    Kind.FIGURE,
    {
        "pdf": "figures/{figure}.pdf",
        "png": "figures/{figure}.png",
        "caption": "figures/{figure}.txt",
    },
    "{figure}",
    is_local=True,
    folder="results",
)
PAGE = Rule(
    "record",
    Kind.TEXT,
    {
        "overview": f"{FOLDER}/overview.html",
        "config": f"{FOLDER}/config.yaml",
        "versions": f"{FOLDER}/versions.yaml",
        "references": f"{FOLDER}/references.bib",
        "headline": f"{FOLDER}/headline.txt",
    },
    "record",
    is_local=True,
)


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    #: Its part of the configuration.
    settings: Settings
    #: The steps that make its tables, each after those that it reads.
    computed: list[Step]
    #: The tables that a reader sees, which come as LaTeX too.
    summaries: list[str]
    other_tables: list[str]
    plots: list[Plot]
    #: Gives the lines of its headline, from its folder.
    headline: str
    references: list[str]
    #: Lays out those of its summaries that are not shown as they are stored.
    layout: str | None = None
    #: The tables that only `layout` makes.
    laid_out: Sequence[str] = ()
    #: The tables that show single rows of the user's data.
    row_tables: Sequence[str] = ()
    #: Raises ValueError for a mistake that its jobs would meet.
    preflight: Callable[[], None] = lambda: None
    #: False if `verify` cannot run its jobs again.
    is_repeatable: bool = True
    #: What only the user's code could tell of its plan.
    inspection: Settings | None = None
    style: Settings = field(default_factory=dict)
    style_files: Settings = field(default_factory=dict)
    #: False if jobs were kept that may have had other settings.
    has_known_settings: bool = True

    @property
    def folder(self) -> str:
        return FOLDER.format(target=self.name)

    @property
    def config(self) -> Settings:
        """Return all that a run needs to make it again."""
        return self.settings | {"style": self.style}

    @cached_property
    def _digests(self) -> Settings:
        own = (each for step in self.computed for each in (step.job.files or {}).items())
        return dict(own) | self.style_files

    @property
    def files(self) -> list[str]:
        """Return the user's code and data."""
        return sorted(set(map(file_of, self._digests)))

    @cached_property
    def seconds(self) -> float:
        return sum(step.job.seconds for step in self.steps)

    def table(self, name: str) -> str:
        return f"{self.folder}/{name}.csv"

    def _reading(self, names: Sequence[str]) -> dict[str, list[str]]:
        return {name: [self.table(name)] for name in names}

    @cached_property
    def figures(self) -> list[Step]:
        # A figure takes longer than the jobs that could run beside it, so it goes first.
        return [
            PLOT.step(
                self.name,
                Job(plot.function, {"style": self.style}, files=self.style_files),
                self._reading(plot.tables),
                priority=1,
                figure=plot.name,
            )
            for plot in self.plots
        ]

    @property
    def _layouts(self) -> tuple[str, ...]:
        return (self.layout,) if self.layout else ()

    @cached_property
    def latex(self) -> Step:
        outputs = {name: f"{FOLDER}/{name}.tex" for name in [*self.summaries, *self.laid_out]}
        # No target has a dot in its name, so this rule's name is free.
        rule = Rule(f"latex.{self.name}", Kind.TEXT, outputs, "latex", is_local=True)
        job = Job("report.latex.tabulars", {"layout": self.layout}, uses=self._layouts)
        return rule.step(self.name, job, self._reading(self.summaries))

    @cached_property
    def page(self) -> Step:
        solved = [step for step in self.computed if not step.rule.kind.is_derived]
        settings = {
            "target": self.name,
            "headline": self.headline,
            "layout": self.layout,
            "summaries": self.summaries,
            "config": self.config if self.has_known_settings else None,
            "references": self.references,
            "files": self.files if self.has_known_settings else [],
            "has_captions": self.style["caption"],
            "records": [step.record.removeprefix(f"{self.folder}/") for step in solved],
        }
        inputs = {
            "table_paths": list(map(self.table, [*self.summaries, *self.other_tables])),
            "picture_paths": [step.outputs["png"] for step in self.figures],
            "caption_paths": [step.outputs["caption"] for step in self.figures],
        }
        uses = self.headline, *self._layouts
        job = Job("pipeline.overview.record", settings, files=self._digests, uses=uses)
        return PAGE.step(self.name, job, inputs)

    @property
    def steps(self) -> list[Step]:
        return [*self.computed, *self.figures, self.latex, self.page]

    @property
    def products(self) -> list[str]:
        """Return what a run of it asks for."""
        last = [*self.figures, self.latex, self.page]
        return [*self.page.sources, *(path for step in last for path in step.outputs.values())]
