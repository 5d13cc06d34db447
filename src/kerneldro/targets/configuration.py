"""From Snakemake's `config` to all that the targets need."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kerneldro.pipeline.provenance import file_digest
from kerneldro.pipeline.settings import Settings, load_schema, resolve
from kerneldro.targets.own_data import target as own_data
from kerneldro.targets.study import settings as studies
from kerneldro.targets.suite import target as suite

#: The other targets that can run the user's methods.
INSPECTED = {"own_data": own_data.inspected, "suite": suite.inspected}


def resolved(config: Mapping[str, Any], root: Path) -> Settings:
    """Return the checked settings. This runs none of the user's code."""
    schema = load_schema(root)
    settings = resolve(config, schema)
    settings["studies"] = studies.completed(settings, schema)
    sheet = Path(settings["style"]["matplotlib"] or "")
    settings["style_files"] = {str(sheet): file_digest(sheet)} if sheet.is_file() else {}
    return settings


def inspected(settings: Settings, name: str) -> Settings | None:
    """Return what a target's plan needs to know of the user's code, which this runs."""
    if name in settings["studies"]:
        return studies.inspected(name, settings["studies"][name])
    return INSPECTED[name](settings[name]) if name in INSPECTED else None


def configured(config: Mapping[str, Any], root: Path) -> Settings:
    settings = resolved(config, root)
    names = dict.fromkeys([*settings["studies"], *INSPECTED])
    settings["inspected"] = {name: inspected(settings, name) for name in names}
    if settings["style"]["font"] or settings["style"]["matplotlib"]:
        from kerneldro.report.style import check

        check(settings["style"])
    return settings
