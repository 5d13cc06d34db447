"""From Snakemake's `config` to all that the rules need."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kerneldro.experiments.suite import plan as suite_plan
from kerneldro.runner import studies
from kerneldro.runner.provenance import file_digest
from kerneldro.runner.settings import Settings, load_schema, resolve


@contextmanager
def configuration_errors() -> Iterator[None]:
    """Stop with the message alone, before any job starts."""
    try:
        yield
    except (ValueError, ImportError) as error:
        sys.exit(f"kerneldro cannot run this configuration:\n{error}")


def configured(config: Mapping[str, Any], root: Path) -> Settings:
    """The checked settings, with what the studies' classes and the style's file add to them."""
    schema = load_schema(root)
    settings = resolve(config, schema)
    settings["studies"] = studies.completed(settings, schema)
    settings["inspected"] = {
        name: studies.inspected(name, study) for name, study in settings["studies"].items()
    }
    settings["suite_variants"] = suite_plan.variants(settings["suite"])
    style = settings["style"]
    if style["font"] or style["matplotlib"]:
        from kerneldro.reporting.style import check

        check(style)
    sheet = Path(style["matplotlib"] or "")
    settings["style_files"] = {str(sheet): file_digest(sheet)} if sheet.is_file() else {}
    return settings
