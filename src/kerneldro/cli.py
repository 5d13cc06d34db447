"""The `kerneldro` command: run the installed workflow in the current folder."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import kerneldro

CONFIGURATION = Path("config.yaml")


def main() -> None:
    root = Path(kerneldro.snakefile()).parent
    parser = argparse.ArgumentParser(prog="kerneldro", description=__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=kerneldro.__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    init = commands.add_parser("init", help=f"write {CONFIGURATION}, with every setting explained")
    init.add_argument(
        "--study", metavar="NAME", help=f"write NAME.py, and add it to {CONFIGURATION}"
    )
    run = commands.add_parser(
        "run",
        help="run a target (Figure 2 by default)",
        usage="kerneldro run [TARGET ...] [--cores N] [--preset NAME] [snakemake arguments]",
        description="Targets: figure2 (the default), your studies, portfolio, quadratic, "
        "newsvendor, backtest, theory, least_squares, own_data, arks. Settings come from "
        f"./{CONFIGURATION}, then the preset, then --configfile. Other arguments go to Snakemake.",
        allow_abbrev=False,
    )
    presets = sorted(p.stem for p in (root / "config").glob("*.yaml") if p.stem != "config")
    run.add_argument("--preset", choices=presets, metavar="NAME", help=", ".join(presets))
    run.add_argument(
        "--configfile", "--configfiles", nargs="+", action="extend", default=[], metavar="FILE"
    )
    run.add_argument("--profile", help="slurm, cluster-generic, or a profile of your own")
    run.add_argument(
        "--full-log", action="store_true", help="show Snakemake's log in place of the bar"
    )
    options, others = parser.parse_known_args()
    if options.command == "run":
        command = [sys.executable, "-m", "snakemake", *_arguments(root, options, others)]
        if os.name == "nt":  # There, exec splits an argument at its spaces, and does not wait.
            sys.exit(subprocess.call(command))
        os.execv(sys.executable, command)
    _init(parser.parse_args().study)


def _init(study: str | None) -> None:
    import yaml

    from kerneldro.runner import starting

    try:
        starting.write_study(study) if study is not None else starting.write_configuration()
    except OSError as error:
        sys.exit(f"kerneldro did not write {error.filename}: {error.strerror}")
    except (ValueError, yaml.YAMLError) as error:
        sys.exit(f"kerneldro wrote nothing: {error}")
    if study is None:
        print(f"Wrote {CONFIGURATION}. Edit it, then run `kerneldro run --cores 2`.")
    else:
        print(
            f"Wrote {study}.py, and its settings in {CONFIGURATION}. Run `kerneldro run {study} "
            "--cores 2`."
        )


def _arguments(root: Path, options: argparse.Namespace, others: list[str]) -> list[str]:
    files = [str(CONFIGURATION)] * CONFIGURATION.is_file()
    if options.preset:
        files.append(str(root / "config" / f"{options.preset}.yaml"))
    files += options.configfile
    arguments = ["--configfile", *files] * bool(files)
    if options.profile:
        shipped = root / "profiles" / options.profile
        use_shipped = shipped.is_dir() and not Path(options.profile).is_dir()
        arguments += ["--profile", str(shipped) if use_shipped else options.profile]
    arguments += ["--printshellcmds"] * options.full_log
    return [*arguments, "--snakefile", str(root / "Snakefile"), *others]
