"""What each target leaves for a reader: its tables, its figures, and the papers to cite."""

from typing import NamedTuple

from kerneldro.catalogue import BALLS
from kerneldro.experiments.own_data.plan import data_files
from kerneldro.runner.planning import Job
from kerneldro.runner.provenance import file_of
from kerneldro.runner.settings import Settings
from kerneldro.studies.bundled import BUNDLED

THEORY = ("coverage", "terms", "thesis", "off_centre", "balls", "shift", "whole_box")


class Plot(NamedTuple):
    """A function that draws one figure from its target's `tables`, which it takes by name."""

    function: str
    tables: list[str]
    caption: str


class Target(NamedTuple):
    #: Its function in headlines.py.
    kind: str
    #: These come as LaTeX too.
    summaries: list[str]
    other_tables: list[str]
    #: By their paths under figures/, less the suffix.
    plots: dict[str, Plot]
    references: list[str]
    #: Its part of the configuration.
    settings: Settings
    #: The user's code and data, with their digests.
    files: Settings | None = None

    @property
    def latex(self) -> list[str]:
        return self.summaries + ["comparison"] * (self.kind == "study")

    def record(self, name: str, has_captions: bool) -> Job:
        fields = {
            key: getattr(self, key) for key in ("kind", "summaries", "settings", "references")
        }
        files = sorted({file_of(each) for each in self.files or {}})
        arguments = fields | {"target": name, "files": files, "has_captions": has_captions}
        known = {name: digest for name, digest in (self.files or {}).items() if digest}
        return Job("runner.overview.record", arguments, files=known)

    @property
    def tables(self) -> list[str]:
        return [*self.summaries, *self.other_tables]


def _plots(
    folder: str, module: str, *listed: tuple[str, str, str, str], file: str = "plots"
) -> dict[str, Plot]:
    return {
        f"{folder}{name}": Plot(f"{module}.{file}.{function}", tables.split(), caption)
        for name, function, tables, caption in listed
    }


def _cited(balls: list[str]) -> list[str]:
    return [str(BALLS[ball].reference) for ball in balls if ball in BALLS]


def targets(settings: Settings) -> dict[str, Target]:
    own_data, arks = settings["own_data"], settings["arks"]
    described = {
        "figure2": (
            ["claims", "summary"],
            ["trials"],
            _plots(
                "",
                "experiments.figure2",
                (
                    "figure2a",
                    "against_n",
                    "summary",
                    "Figure 2(a) of Zeng and Lam (2022): the excess risk of ERM and MMD-DRO "
                    "against n.",
                ),
                (
                    "figure2b",
                    "against_radius",
                    "summary",
                    "Figure 2(b): the excess risk against the radius, and the share of exact "
                    "zeros.",
                ),
            ),
            ["zeng2022", "zhu2021"],
        ),
        "theory": (
            list(THEORY),
            [f"{name}_trials" for name in THEORY],
            _plots(
                "theory/",
                "experiments.theory",
                (
                    "coverage",
                    "coverage",
                    "coverage terms",
                    "How often the MMD ball holds the true law, and Theorem 3.1's two terms.",
                ),
                (
                    "thesis",
                    "thesis",
                    "thesis",
                    "ERM and MMD-DRO as the hypothesis class grows around a fixed best loss.",
                ),
                (
                    "off_centre",
                    "off_centre",
                    "off_centre",
                    "Where DRO loses: Figure 2(b) with the mean of z moved off zero.",
                ),
                (
                    "balls",
                    "balls",
                    "balls",
                    "The three balls against sample size, each beside its bound.",
                ),
                (
                    "shift",
                    "shift",
                    "shift",
                    "ERM and DRO as the test law moves, with the radius widened by the shift.",
                ),
                (
                    "whole_box",
                    "whole_box",
                    "whole_box",
                    "How often the value bounds the risk, on sampled points and on the whole box.",
                ),
            ),
            ["zeng2022", *_cited(["mmd", "wasserstein", "chi2"])],
        ),
        "least_squares": (
            ["summary"],
            ["trials", "picture"],
            _plots(
                "least_squares/",
                "experiments.least_squares",
                (
                    "shift",
                    "against_shift",
                    "summary",
                    "Uncertain least squares: the test loss of ERM, Kernel DRO and the worst case.",
                ),
                (
                    "majorant",
                    "majorant",
                    "picture",
                    "The loss at one Kernel DRO solution, its majorant, and the worst-case "
                    "weights.",
                ),
            ),
            ["zhu2021"],
        ),
        "own_data": (
            ["summary", "by_radius", "groups", "coefficients"],
            ["notes", "worst_rows", "trials"],
            _plots(
                "own_data/",
                "experiments.own_data",
                (
                    "test_loss",
                    "against_radius",
                    "summary by_radius notes",
                    "Test loss against the radius, and at the radius that each split chose.",
                ),
            ),
            _cited(own_data["balls"]) + ["efron2004"] * (own_data["path"] is None),
        ),
        "arks": (
            ["headline", "summary"],
            ["trials", "images", "smoothing"],
            _plots(
                "arks/",
                "experiments.arks",
                (
                    "errors",
                    "errors",
                    "summary",
                    "Error against attack size for each way of training.",
                ),
                (
                    "certificate",
                    "certificate",
                    "summary",
                    "The certificates beside what real attacks reach.",
                ),
                (
                    "images",
                    "images",
                    "images",
                    "Held-out images under each perturbation, with the model's answers.",
                ),
                (
                    "smoothing",
                    "smoothing",
                    "smoothing",
                    "A one-dimensional loss, smoothed at several bandwidths.",
                ),
            ),
            ["zhu2022", "xiao2017", "madry2018"] + ["sinha2018"] * bool(arks["gamma"]),
        ),
    }
    found = {
        name: Target(name, *parts, {name: settings[name]}) for name, parts in described.items()
    }
    found["own_data"] = found["own_data"]._replace(
        files=dict.fromkeys(map(str, data_files(own_data)))
    )
    found["suite"] = _suite(settings["suite"], settings["suite_variants"])
    return found | {
        name: _study(name, study, settings["inspected"][name])
        for name, study in settings["studies"].items()
    }


def _files(variants: Settings) -> Settings:
    return {name: digest for each in variants.values() for name, digest in each["files"].items()}


def _suite(suite: Settings, variants: Settings) -> Target:
    caption = (
        "The share of ERM's excess risk that each method removes, its reliability and its time."
    )
    plots = _plots("suite/", "experiments.suite", ("suite", "overview", "cases", caption))
    references = _cited([each["method"]["name"] for each in variants.values()])
    return Target(
        "suite",
        ["summary"],
        ["cases", "trials"],
        plots,
        references,
        {"suite": suite},
        _files(variants),
    )


def _study(name: str, study: Settings, found: Settings) -> Target:
    risk = "test loss" if found["split"] else "true risk"
    compared = ("comparison", "comparison", "summary chosen", f"Each method's {risk} less ERM's.")
    plots = _plots(f"{name}/", "studies", compared, file="comparison_plot") | _plots(
        f"{name}/",
        "studies",
        (
            "risk_by_radius",
            "risk_by_radius",
            "summary",
            f"The {risk} and the reliability against the radius.",
        ),
        (
            "risk_by_n",
            "risk_by_n",
            "summary chosen",
            f"The {risk} against the sample size, by how the radius was chosen.",
        ),
        (
            "value_by_risk",
            "value_by_risk",
            "summary",
            f"What the value promised, against the {risk}.",
        ),
        (
            "decision_by_radius",
            "decision_by_radius",
            "decisions",
            "The mean decision against the radius, from ERM's on.",
        ),
    )
    source = study["study"]
    references = _cited(list(study["balls"])) + list(
        BUNDLED[source].references if source in BUNDLED else ()
    )
    summaries = ["claims"] * (source == "portfolio") + ["summary", "chosen"]
    others, more = ["decisions", "trials"], []
    if found["has_metrics"]:
        summaries.append("metrics")
        more.append(
            ("metrics", "metrics", "metrics", "The study's own numbers against the radius.")
        )
    if found["split"] == "forward":
        others.append("outcomes")
        more.append(
            (
                "running_total",
                "running_total",
                "outcomes summary",
                "The test loss, summed over time.",
            )
        )
    if source == "backtest":
        summaries.append("backtest")
        more.append(("wealth", "wealth", "outcomes summary", "What one unit grows to."))
    plots |= _plots(f"{name}/", "studies", *more, file="outcome_plots")
    return Target(
        "study",
        summaries,
        others,
        plots,
        references,
        {"studies": {name: study}},
        found["files"] | _files(found["variants"]),
    )
