"""Record a target's finding, settings and package versions, and gather its page."""

from collections import Counter
from importlib.util import decode_source
from pathlib import Path

import yaml

from kerneldro.reporting import page
from kerneldro.reporting.display import readable
from kerneldro.runner import headlines
from kerneldro.runner.provenance import checksum, job_versions, package_versions
from kerneldro.runner.settings import Settings
from kerneldro.runner.tables import count_rows, read_table


def bibliography(keys: list[str]) -> str:
    entries = (
        Path(__file__).with_name("references.bib").read_text(encoding="utf-8").strip().split("\n\n")
    )
    return "".join(
        f"{entry}\n\n" for entry in entries if entry.partition("{")[2].partition(",")[0] in keys
    )


def record(
    *,
    table_paths: list[str],
    picture_paths: list[str],
    caption_paths: list[str],
    target: str,
    kind: str,
    summaries: list[str],
    settings: Settings,
    references: list[str],
    files: list[str],
    has_captions: bool,
    versions: Settings | None = None,
) -> dict[str, bytes]:
    """`files` are the user's. Reading the tables here is also the last check that each is whole."""
    paths, folder = [Path(path) for path in table_paths], Path(table_paths[0]).parent
    listed = [
        page.File(
            path.name,
            count_rows(path),
            path.read_bytes() if path.stat().st_size <= page.MOST_EMBEDDED else None,
        )
        for path in paths
    ]
    checksums = {"files": {name: checksum(Path(name)) for name in files}} if files else {}
    config, used = (
        as_yaml(settings, None),
        as_yaml((versions or _versions(folder)) | checksums, False),
    )
    headline = list(getattr(headlines, kind)(folder))
    pictures = [
        page.Picture(
            Path(png).stem,
            Path(png).read_bytes(),
            Path(text).read_text("utf-8").strip(),
            not has_captions,
        )
        for png, text in zip(picture_paths, caption_paths, strict=True)
    ]
    tables = readable(kind, {name: read_table(folder / f"{name}.csv") for name in summaries})
    code = {name: decode_source(Path(name).read_bytes()) for name in files if name.endswith(".py")}
    sections = {"Settings": {"config.yaml": config, "versions.yaml": used}, "Code": code}
    finding = [line for line in headline if not (line.startswith(" ") or line.endswith(":"))]
    texts = {
        "config": config,
        "versions": used,
        "overview": page.page(target, finding, pictures, list(tables.values()), listed, sections),
        "headline": "".join(f"{line}\n" for line in headline),
        "references": bibliography(references),
    }
    return {name: text.encode() for name, text in texts.items()}


def as_yaml(content: Settings, flow: bool | None) -> str:
    return str(
        yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=flow)
    )


def _versions(folder: Path) -> Settings:
    used: Settings = package_versions()
    others = Counter(tuple(each.items()) for each in job_versions(folder) if each != used)
    differing = [
        {"jobs": jobs, **{n: v for n, v in each if used.get(n) != v}}
        for each, jobs in others.items()
    ]
    return used | ({"jobs_with_other_versions": differing} if differing else {})
