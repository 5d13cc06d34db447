"""Let `--set-threads trials=4` and `--set-resources trials:…` reach every experiment's trials."""

from typing import Any

SHARED_NAME = "trials"


def share_overrides(workflow: Any) -> None:
    """An override for one rule, such as `figure2_trials`, still comes first."""
    settings = workflow.resource_settings
    if not any(
        SHARED_NAME in each for each in (settings.overwrite_threads, settings.overwrite_resources)
    ):
        return
    # Snakemake has these in no public form, so only a run that asks for them reads them.
    threads, resources = settings._parsed_overwrite_threads, settings._parsed_overwrite_resources
    for rule in workflow.rules:
        if rule.name.endswith(f"_{SHARED_NAME}"):
            for name in (SHARED_NAME, rule.name):
                rule.resources.update(resources.get(name, {}))
                if name in threads:
                    rule.resources["_cores"] = threads[name]
