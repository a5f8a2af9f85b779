"""Data frames in the Python API: as inputs, each under a name that stands where a path would, and as results."""

import os
from collections.abc import Mapping

from tidegate.commands.registry import find_command
from tidegate.compiling import PipelineError
from tidegate.document.diagnostic import Diagnostic, Mistake, has_errors
from tidegate.document.nodes import Place
from tidegate.document.wording import listed, shown
from tidegate.plan.frames import IN_MEMORY, Frame
from tidegate.plan.graph import Output, Plan
from tidegate.plan.paths import is_remote, is_stream
from tidegate.plan.results import RunOptions, RunResult

_PLAIN = (str, bytes, int, float, os.PathLike, type(None))


def is_frame(value: object) -> bool:
    return hasattr(type(value), "__arrow_c_stream__")


def with_frames_named(values: Mapping[str, object]) -> tuple[dict[str, object], dict[str, object]]:
    """Gives the arguments or variables with a name in place of each frame, and the frames by those names."""
    frames: dict[str, object] = {}

    def named(name: str, value: object) -> object:
        if isinstance(value, RunResult) and not value.ok:
            raise Mistake("bad-input", f"{name} is the result of a run that failed", "see that result's diagnostics")
        if hasattr(type(value), "to_frame"):
            raise Mistake("wrong-type", f"{name} is a {type(value).__name__}, not a table", "call its to_frame() first")
        if is_frame(value):
            path = f"{IN_MEMORY}{name}"
            if path in frames:
                raise Mistake("bad-value", f"two frames are named {name}", "name each in a dict: {'orders': frame}")
            frames[path] = value
            return path
        if isinstance(value, list | tuple):
            return [named(f"{name}_{number}", item) for number, item in enumerate(value, 1)]
        if isinstance(value, dict) and any(is_frame(item) for key, item in value.items() if key != "path"):
            if not all(map(is_frame, value.values())):
                raise Mistake(
                    "wrong-type", f"{name} names frames and other values", "give a file as tidegate.read(path)"
                )
            return [named(str(key), item) for key, item in value.items()]
        if isinstance(value, dict) and "path" in value:
            return {**value, "path": named(name, value["path"])}
        if not isinstance(value, _PLAIN) and hasattr(type(value), "collect"):
            raise Mistake("wrong-type", f"{name} is a {type(value).__name__}, not a table", "call its collect() first")
        return value

    renamed = {name: named(name, value) for name, value in values.items()}
    return (renamed, frames) if frames else (dict(values), {})


def read(path: object, /, **arguments: object) -> Frame:
    """Read a file, a folder or a glob into memory, with the reading arguments. Raises PipelineError if it cannot."""
    from tidegate.api.runs import run_command

    for name in sorted(arguments.keys() & {"input", "output", "format_out", "partition_by"}):
        mistake = Mistake("unknown-argument", f"read has no argument {shown(name)}", "use run_command('convert', ...)")
        raise PipelineError((Place().report(mistake),))
    return run_command("convert", RunOptions(printed_rows="keep"), input=path, **arguments).frame()


class StepRows:
    """Gives the rows of a finished run's steps: those that it has kept, or those in a step's output."""

    def __init__(self, plan: Plan, diagnostics: tuple[Diagnostic, ...], kept: Frame | Diagnostic | None) -> None:
        self.diagnostics = diagnostics
        self.kept = kept
        self.has_one_table = not (plan.loads or plan.for_each)
        givers = [step for step in plan.steps if (command := find_command(step.command)) and command.gives_rows]
        # The caller may change its working directory before it asks.
        self.outputs = {step.name: step.output and _fixed(step.output) for step in givers}

    def __repr__(self) -> str:
        return f"<rows of {listed(self.outputs) or 'no step'}>"

    def __call__(self, step: str | None) -> Frame:
        if has_errors(self.diagnostics):
            raise PipelineError(self.diagnostics)
        if not self.has_one_table:
            raise ValueError("a spec or a for_each has several outputs: read those that you want with tidegate.read")
        if not self.outputs:
            raise ValueError("this run gives a report, not rows: see its stdout")
        step = list(self.outputs)[-1] if step is None else step
        if step not in self.outputs:
            raise ValueError(f"no step {shown(step)} gives rows; these do: {', '.join(map(shown, self.outputs))}")
        output = self.outputs[step]
        if output and not is_stream(output.path):
            return read(output.path, format_in=output.format)
        if not (output and self.kept is not None and step == list(self.outputs)[-1]):
            raise ValueError(f"the rows of step {shown(step)} were not kept: give it an output, such as rows.parquet")
        if isinstance(self.kept, Diagnostic):
            raise PipelineError((self.kept,))
        return Frame(self.kept.to_arrow(), self.diagnostics)


def _fixed(output: Output) -> Output:
    return (
        output
        if is_remote(output.path) or is_stream(output.path)
        else output._replace(path=os.path.abspath(output.path))
    )
