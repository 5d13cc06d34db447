"""Record a target's finding, settings and package versions, and gather its page."""

from collections import Counter
from importlib.util import decode_source
from pathlib import Path

import yaml

from kerneldro.inputs.checksums import checksum
from kerneldro.pipeline import records as job_records
from kerneldro.pipeline.planning import named
from kerneldro.pipeline.provenance import package_versions
from kerneldro.pipeline.settings import Settings
from kerneldro.pipeline.tables import count_rows, read_table
from kerneldro.report import page
from kerneldro.report.display import readable

UNKNOWN = "The settings are not known: jobs were kept that may have been run with others."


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
    headline: str,
    layout: str | None,
    summaries: list[str],
    config: Settings | None,
    references: list[str],
    files: list[str],
    has_captions: bool,
    records: list[str],
    versions: Settings | None = None,
) -> dict[str, bytes]:
    """Make a target's page, headline, settings, versions and references.

    `files` are the user's, and `records` the jobs'. `config` is None if it is not known.
    """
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
    settings = f"# {UNKNOWN}\n" if config is None else as_yaml(config, None)
    used = as_yaml((versions or _versions([folder / each for each in records])) | checksums, False)
    lines = [UNKNOWN] * (config is None) + list(named(headline)(folder))
    pictures = [
        page.Picture(
            Path(png).stem,
            Path(png).read_bytes(),
            Path(text).read_text("utf-8").strip(),
            not has_captions,
        )
        for png, text in zip(picture_paths, caption_paths, strict=True)
    ]
    tables = readable(layout, {name: read_table(folder / f"{name}.csv") for name in summaries})
    code = {name: decode_source(Path(name).read_bytes()) for name in files if name.endswith(".py")}
    sections = {"Settings": {"config.yaml": settings, "versions.yaml": used}, "Code": code}
    finding = page.sentences(lines)
    texts = {
        "config": settings,
        "versions": used,
        "overview": page.page(target, finding, pictures, list(tables.values()), listed, sections),
        "headline": "".join(f"{line}\n" for line in lines),
        "references": bibliography(references),
    }
    return {name: text.encode() for name, text in texts.items()}


def as_yaml(content: Settings, flow: bool | None) -> str:
    return str(
        yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=flow)
    )


def _versions(records: list[Path]) -> Settings:
    used: Settings = package_versions()
    recorded = (each["versions"] for each in map(job_records.read, records) if each)
    others = Counter(tuple(each.items()) for each in recorded if each != used)
    differing = [
        {"jobs": jobs, **{n: v for n, v in each if used.get(n) != v}}
        for each, jobs in others.items()
    ]
    return used | ({"jobs_with_other_versions": differing} if differing else {})
