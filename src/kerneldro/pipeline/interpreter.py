"""Let Snakemake start this Python from any folder."""

import os
import shlex
import sys


def make_shell_safe() -> None:
    """Put a Python whose path has spaces first on the PATH, and call it by its bare name.

    Snakemake gives that path to the shell unquoted, which fails under a folder such as "My Work/".
    """
    if shlex.quote(sys.executable) != sys.executable:
        folder, sys.executable = os.path.split(sys.executable)
        os.environ["PATH"] = folder + os.pathsep + os.environ["PATH"]
