"""One progress bar in place of Snakemake's log, then the result and where to find it."""

import logging
import os
import signal
import sys
from pathlib import Path
from threading import current_thread, main_thread
from typing import Any

from tqdm import tqdm

from kerneldro.pipeline.planning import FAILURE, QUIET
from kerneldro.pipeline.scheduling import Schedule

INTERRUPTED = "Interrupted. Finished jobs are kept: run the same command to go on."
#: What Snakemake says before its first job, by its events and by how its other lines start.
BANNER_EVENTS = ("workflow_started", "resources_info", "run_info")
BANNER = (
    "Building DAG",
    "Using shell",
    "Rules claiming",
    "Conda environments: ignored",
    "Provided ",
)
#: This comes before the Snakefile is read, so only `kerneldro run` can hide it.
EARLY_BANNER = "Assuming unrestricted"


class ProgressBar(logging.Handler):
    """Snakemake's log file is untouched. A job counts by its estimated `seconds`."""

    def __init__(
        self, logger: logging.Logger, replaced: logging.Handler, jobs: dict[int, Any]
    ) -> None:
        super().__init__()
        self._replaced, self._jobs, self._done = replaced, jobs, 0
        self._costs = {number: 2 + job.resources.get("seconds", 1) for number, job in jobs.items()}
        self._said: set[str] = set()
        self._bar = tqdm(
            total=sum(self._costs.values()),
            desc=f"0 of {len(jobs)} jobs",
            bar_format="{desc} |{bar}| {elapsed} so far, {remaining} left",
            smoothing=0,
            # A file gets a line now and then, where a terminal gets one that is redrawn.
            mininterval=0.2 if sys.stderr.isatty() else 30,
            miniters=0,
            dynamic_ncols=sys.stderr.isatty(),
        )
        os.environ[QUIET] = "1"
        logger.removeHandler(replaced)
        logger.addHandler(self)
        self.is_interrupted, self._on_interrupt = False, signal.getsignal(signal.SIGINT)
        if callable(self._on_interrupt) and current_thread() is main_thread():
            signal.signal(signal.SIGINT, self._interrupted)

    def _interrupted(self, *arguments: Any) -> None:
        """Note a Ctrl-C. It reaches the jobs too, and their ends are then no errors."""
        self.is_interrupted = True
        self._say(INTERRUPTED)
        self._on_interrupt(*arguments)  # type: ignore[misc,operator]

    def emit(self, record: logging.LogRecord) -> None:
        event, fields = str(getattr(record, "event", "")), vars(record)
        if event == "job_finished" and fields["job_id"] in self._jobs:
            self._done += 1
            self._bar.set_description_str(f"{self._done} of {len(self._jobs)} jobs", refresh=False)
            self._bar.update(self._costs[fields["job_id"]])
            for line in _lines(self._jobs[fields["job_id"]]):
                if "Warning: " in line:
                    self._say(f"Warning: {line.partition('Warning: ')[2]}")
        elif self.is_interrupted:
            return
        elif event == "job_error" and fields["jobid"] in self._jobs:
            job = self._jobs[fields["jobid"]]
            lines = _lines(job)
            cause = [index for index, line in enumerate(lines) if line.startswith("Traceback")]
            if not cause:
                # It was killed, or never started, so only Snakemake knows anything.
                self._say(self._replaced.format(record))
                return
            last = max(index for index, line in enumerate(lines) if line.startswith(FAILURE))
            self._say("\n".join(lines[last:]), f"  (rule {job.rule.name}; its log is {job.log[0]})")
        elif record.levelno >= logging.WARNING and not _is_about_a_job(record):
            self._say(self._replaced.format(record))

    def _say(self, text: str, *more: str) -> None:
        if text.strip() and text not in self._said:
            self._said.add(text)
            self._bar.write("\n".join([text, *more]), file=sys.stderr)

    def close(self) -> None:
        self._bar.close()
        super().close()


def _lines(job: Any) -> list[str]:
    path = Path(job.log[0]) if job.log else None
    return (
        path.read_text(encoding="utf-8", errors="replace").splitlines()
        if path and path.is_file()
        else []
    )


def _is_about_a_job(record: logging.LogRecord) -> bool:
    """Return whether this is Snakemake's own account of a failed script, which lacks the cause."""
    text = str(record.msg)
    return "returned non-zero exit status 1." in text or text.startswith(
        ("Exiting because", "At least one job", "Will exit after", "Shutting down")
    )


def _default_handler(workflow: Any, logger: logging.Logger) -> logging.Handler | None:
    """Return Snakemake's handler, or None if the user asked for another amount or kind of log."""
    asked = workflow.output_settings
    streams = [handler for handler in logger.handlers if handler.name == "DefaultStreamHandler"]
    return (
        None if asked.verbose or asked.printshellcmds or asked.quiet else next(iter(streams), None)
    )


def is_early_news(record: logging.LogRecord) -> bool:
    return not str(record.msg).startswith(EARLY_BANNER)


def is_news(record: logging.LogRecord) -> bool:
    event = str(getattr(record, "event", ""))
    is_banner = event in BANNER_EVENTS or str(record.msg).startswith(BANNER)
    return record.levelno >= logging.WARNING or not is_banner


def hide_banner(workflow: Any, logger: logging.Logger) -> None:
    """Hide Snakemake's opening lines, except in a dry run, where they are the result."""
    if not workflow.output_settings.dryrun and (handler := _default_handler(workflow, logger)):
        handler.addFilter(is_news)


def show_progress(workflow: Any, logger: logging.Logger) -> None:
    if handler := _default_handler(workflow, logger):
        ProgressBar(logger, handler, {job.jobid: job for job in workflow.dag.needrun_jobs()})


def finish(logger: logging.Logger) -> None:
    for handler in logger.handlers:
        if isinstance(handler, ProgressBar):
            handler.close()


def show_results(workflow: Any, logger: logging.Logger, schedule: Schedule) -> None:
    finish(logger)
    outdir, asked = schedule.real_outdir, {path for job in workflow.dag.jobs for path in job.output}
    for name, target in sorted(schedule.targets.items()):
        page = {key: outdir / path for key, path in target.page.outputs.items()}
        if str(page["overview"]) in asked:
            lines = [
                *page["headline"].read_text(encoding="utf-8").splitlines(),
                "Figures:",
                *(f"  {outdir / step.outputs['pdf']}" for step in target.figures),
                f"The page, with all of this and the tables: {page['overview']}",
            ]
            print(f"\n{name}", *(f"  {line}" for line in lines), sep="\n", file=sys.stderr)


def show_failure(logger: logging.Logger, log: list[str]) -> None:
    finish(logger)
    if not any(getattr(handler, "is_interrupted", False) for handler in logger.handlers):
        print(f"The run failed. Snakemake's full log: {', '.join(log)}", file=sys.stderr)
