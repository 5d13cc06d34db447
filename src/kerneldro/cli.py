"""The `kerneldro` command: run the workflow in the current folder, and share its results."""

import argparse
import logging
import sys
from functools import partial
from pathlib import Path

import kerneldro

CONFIGURATION = Path("config.yaml")
SAMPLED_TRIALS = 5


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
        description="Targets: figure2 (the default), your studies, suite, portfolio, quadratic, "
        "newsvendor, logistic, lot_sizing, service_level, backtest, theory, least_squares, "
        f"own_data, arks. Settings come from ./{CONFIGURATION}, then the preset, then "
        "--configfile. Other arguments go to Snakemake.",
        allow_abbrev=False,
    )
    bundle = commands.add_parser("bundle", help="write one zip of results, for a referee")
    bundle.add_argument("targets", nargs="*", metavar="TARGET", help="by default, all with results")
    bundle.add_argument("--output", "-o", type=Path, default=Path("bundle.zip"), metavar="FILE")
    bundle.add_argument(
        "--config", nargs="+", default=[], metavar="KEY=VALUE", help="as in the run"
    )
    verify = commands.add_parser("verify", help="check a bundle; this runs the Python code in it")
    verify.add_argument("bundle", type=Path)
    extent = verify.add_mutually_exclusive_group()
    extent.add_argument(
        "--trials",
        type=_trials,
        default=SAMPLED_TRIALS,
        metavar="N",
        help="to run again for each target: %(default)s, or all",
    )
    extent.add_argument("--no-run", action="store_true", help="run none of the bundle's code")
    presets = sorted(p.stem for p in (root / "config").glob("*.yaml") if p.stem != "config")
    for command in (run, bundle):
        command.add_argument("--preset", choices=presets, metavar="NAME", help=", ".join(presets))
        command.add_argument(
            "--configfile", "--configfiles", nargs="+", action="extend", default=[], metavar="FILE"
        )
    run.add_argument("--profile", help="slurm, cluster-generic, or a profile of your own")
    run.add_argument(
        "--full-log", action="store_true", help="show Snakemake's log in place of the bar"
    )
    options, others = parser.parse_known_args()
    if options.command == "run":
        _run(_arguments(root, options, others), options.full_log)
    elif options.command == "init":
        _init(parser.parse_args().study)
    else:
        _share(root, parser.parse_args())


def _trials(text: str) -> int | None:
    if text.lower() != "all" and not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"it must be a whole number above 0, or all; got {text!r}")
    return None if text.lower() == "all" else int(text)


def _run(arguments: list[str], full_log: bool) -> None:
    from snakemake import cli

    from kerneldro.pipeline.terminal import is_early_news

    if not full_log:
        logging.getLogger("snakemake.logging").addFilter(is_early_news)
    cli.main(arguments)


def _share(root: Path, options: argparse.Namespace) -> None:
    import yaml

    say = partial(print, flush=True)
    try:
        if options.command == "verify":
            from kerneldro.bundles.verifying import verify

            verify(options.bundle, 0 if options.no_run else options.trials, say)
        else:
            from kerneldro.bundles.writing import bundle

            bundle(options.targets, _merged(root, options), options.output, say)
    except (ValueError, OSError, yaml.YAMLError) as error:
        failure = (
            "The bundle is NOT verified"
            if options.command == "verify"
            else "kerneldro wrote no bundle"
        )
        sys.exit(f"{failure}: {error}")


def _merged(root: Path, options: argparse.Namespace) -> dict:
    """Merge the settings as Snakemake would."""
    import yaml
    from snakemake.cli import parse_config
    from snakemake.utils import update_config

    config: dict = {}
    for path in _files(root, options):
        update_config(config, yaml.safe_load(Path(path).read_bytes()) or {})
    update_config(config, parse_config(options.config))
    return config


def _init(study: str | None) -> None:
    import yaml

    from kerneldro.targets import starter

    try:
        starter.write_study(study) if study is not None else starter.write_configuration()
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


def _files(root: Path, options: argparse.Namespace) -> list[str]:
    files = [str(CONFIGURATION)] * CONFIGURATION.is_file()
    if options.preset:
        files.append(str(root / "config" / f"{options.preset}.yaml"))
    return [*files, *options.configfile]


def _arguments(root: Path, options: argparse.Namespace, others: list[str]) -> list[str]:
    files = _files(root, options)
    arguments = ["--configfile", *files] * bool(files)
    if options.profile:
        shipped = root / "profiles" / options.profile
        use_shipped = shipped.is_dir() and not Path(options.profile).is_dir()
        arguments += ["--profile", str(shipped) if use_shipped else options.profile]
    arguments += ["--printshellcmds"] * options.full_log
    return [*arguments, "--snakefile", str(root / "Snakefile"), *others]
