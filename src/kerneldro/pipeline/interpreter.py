"""Let Snakemake start this Python from any folder."""

import os
import shlex
import sys


def make_shell_safe() -> None:
    """Snakemake gives Python's path to the shell unquoted, which fails under "My Work/".

    So such a Python is put first on the PATH, and goes by its bare name.
    """
    if shlex.quote(sys.executable) != sys.executable:
        folder, sys.executable = os.path.split(sys.executable)
        os.environ["PATH"] = folder + os.pathsep + os.environ["PATH"]
