"""Record a target's settings and package versions, and show them with its tables on one page."""

from collections import Counter
from html import escape
from pathlib import Path

import yaml

from kerneldro.runner import headlines
from kerneldro.runner.provenance import job_versions, package_versions
from kerneldro.runner.settings import Settings
from kerneldro.runner.tables import read_head

MOST_ROWS, MOST_COLUMNS, PREVIEW_ROWS = 400, 30, 5
STYLE = """
body { font: 14px sans-serif; margin: 1.5em; background: white; color: black }
table { border-collapse: collapse; border: 0 }
th, td { border: 0; border-bottom: 1px solid #ddd; padding: 2px 10px; text-align: right }
"""


def bibliography(keys: list[str]) -> str:
    entries = (
        Path(__file__).with_name("references.bib").read_text(encoding="utf-8").strip().split("\n\n")
    )
    return "".join(
        f"{entry}\n\n" for entry in entries if entry.partition("{")[2].partition(",")[0] in keys
    )


def record(
    *paths: str, target: str, kind: str, settings: Settings, references: list[str]
) -> dict[str, bytes]:
    """Reading the tables here is also the last check that each is whole."""
    folder, used = Path(paths[0]).parent, package_versions()
    others = Counter(tuple(each.items()) for each in job_versions(folder) if each != used)
    differing = [
        {"jobs": jobs, **{n: v for n, v in each if used.get(n) != v}}
        for each, jobs in others.items()
    ]
    config, versions = (
        yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=flow)
        for content, flow in [
            (settings, None),
            (used | ({"jobs_with_other_versions": differing} if differing else {}), False),
        ]
    )
    headline = "".join(f"{line}\n" for line in getattr(headlines, kind)(folder))
    parts = [f"<!doctype html><meta charset=utf-8><title>{target}</title><style>{STYLE}</style>"]
    parts.append(f"<h1>{target}</h1><pre>{escape(headline)}</pre>")
    for path in paths:
        head, rows = read_head(path, MOST_ROWS)
        shown = head.iloc[: MOST_ROWS if rows <= MOST_ROWS else PREVIEW_ROWS, :MOST_COLUMNS]
        parts.append(f"<h2>{Path(path).name}</h2><p>{len(shown)} of {rows:,} rows.</p>")
        parts.append(shown.to_html(index=False, na_rep="", float_format="{:.4g}".format))
    for title, text in [("Settings", config), ("Versions", versions)]:
        parts.append(f"<h2>{title}</h2><pre>{escape(text)}</pre>")
    texts = {
        "config": config,
        "versions": versions,
        "overview": "\n".join(parts),
        "headline": headline,
        "references": bibliography(references),
    }
    return {name: text.encode() for name, text in texts.items()}
