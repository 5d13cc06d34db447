"""Let a cluster job run the settings that it was submitted with.

Such a job reads the configuration files again when it starts, and they may have changed by then.
So the main process stores what it resolved, and names it in a variable that every job inherits.
"""

import hashlib
import itertools
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kerneldro.pipeline.settings import Settings

FOLDER = Path(".snakemake", "kerneldro")
#: One Snakefile may use this workflow as a module several times.
_uses = itertools.count()


def as_submitted(workflow: Any, resolve: Callable[[], Settings]) -> Settings:
    variable = f"KERNELDRO_SUBMISSION_{next(_uses)}"
    if not workflow.is_main_process and variable in os.environ:
        return dict(
            json.loads((FOLDER / f"{os.environ[variable]}.json").read_text(encoding="utf-8"))
        )
    text = json.dumps(resolve())
    os.environ[variable] = hashlib.sha256(text.encode()).hexdigest()[:16]
    path = FOLDER / f"{os.environ[variable]}.json"
    if not path.is_file() or path.stat().st_size != len(text):
        FOLDER.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    workflow.register_envvars(variable)
    return dict(json.loads(text))
