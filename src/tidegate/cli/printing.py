"""Runs a call of the API with a progress bar, and prints how it went."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

import click

from tidegate.cli.progress import ProgressBar
from tidegate.document.diagnostic import Mistake
from tidegate.document.render import as_text
from tidegate.plan.graph import STANDARD_STREAM
from tidegate.plan.results import RunOptions, RunResult
from tidegate.plan.sizes import memory_limit_in_bytes
from tidegate.plan.summary import summary_as_json, summary_of


def _memory_size(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    try:
        if text is not None:
            memory_limit_in_bytes(text)
    except Mistake as mistake:
        raise click.BadParameter(mistake.hint or mistake.message) from None
    return text


def engine_options() -> list[click.Parameter]:
    return [
        click.Option(
            ["--memory-limit"],
            metavar="SIZE",
            callback=_memory_size,
            help="Spill to TMPDIR beyond this, such as 1GB.",
        ),
        click.Option(
            ["--threads"],
            type=click.IntRange(1, 1024),
            metavar="N",
            help="At most this many. Default: one for each core.",
        ),
        click.Option(["--quiet", "-q"], is_flag=True, help="Print no progress bar, notes or summary."),
    ]


@contextlib.contextmanager
def stdout_reserved() -> Iterator[None]:
    """Keeps standard output for a report. What users' code or its subprocesses write there goes to standard error."""
    reserved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(reserved, 1)
        os.close(reserved)


def run_and_print(
    call: Callable[[RunOptions], RunResult], settings: dict[str, Any], always_sum_up: bool, as_json: bool = False
) -> None:
    """Takes the engine options out of `settings`, and exits with the run's status."""
    is_quiet = settings.pop("quiet")
    bar = ProgressBar() if sys.stderr.isatty() and not is_quiet else None
    options = RunOptions(
        settings.pop("memory_limit"),
        settings.pop("threads"),
        sys.stdin.buffer if sys.stdin else None,
        bar.before_writing(sys.stdout.buffer) if bar else sys.stdout.buffer,
        bar.show if bar else None,
    )
    try:
        # What a step prints goes into the JSON.
        with stdout_reserved() if as_json else contextlib.nullcontext():
            result = call(options._replace(stdout=None) if as_json else options)
    finally:
        if bar:
            bar.close()
    if as_json:
        click.echo(summary_as_json(result), nl=False)
        raise click.exceptions.Exit(0 if result.ok else 1)
    say = functools.partial(click.echo, err=True, nl=False)
    say(as_text([item for item in result.diagnostics if item.severity != "note" or not is_quiet]))
    wrote_file = any(item.path != STANDARD_STREAM for item in result.outputs)
    if not is_quiet and (wrote_file or result.loads or result.items or (always_sum_up and result.ok)):
        say(summary_of(result))
    raise click.exceptions.Exit(0 if result.ok else 1)
