"""Generates several pipelines as one: all of their folders, or none."""

import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from tidegate.artifacts.generation.building import Built, CompileSteps, build
from tidegate.artifacts.generation.folder import FolderUpdate
from tidegate.connectors.storage.outputs import as_mistake, refuse_unwritable
from tidegate.document.diagnostic import Diagnostic, Mistake, has_errors
from tidegate.document.nodes import Place
from tidegate.document.wording import shown
from tidegate.plan.results import Generation
from tidegate.sharing import shared_out


def generate(
    files: Iterable[str],
    overrides: Mapping[str, str],
    output: str | None,
    compiler: CompileSteps,
    may_fork: bool,
    connects: bool = False,
) -> Generation:
    work = functools.partial(build, overrides=overrides, compiler=compiler, connects=connects)
    built = shared_out(work, list(dict.fromkeys(files)), may_fork and not connects)
    found = (*(diagnostic for item in built for diagnostic in item.diagnostics), *_repeated_names(built))
    if has_errors(found):
        return Generation(found)
    made = [item.artifacts for item in built if item.artifacts]
    if output is None:
        return Generation(found, tuple(made))
    done = []
    try:
        if "://" in output:
            raise Mistake("bad-output", f"cannot generate into {output}", "use a local folder, and upload that")
        refuse_unwritable(output, is_folder=True)
        updates = [FolderUpdate(os.path.join(output, item.name), item.files) for item in made]
        for item, update in zip(made, updates, strict=True):
            update.apply()
            done.append(item._replace(folder=update.folder, written=tuple(update.changed), removed=tuple(update.stale)))
    except (Mistake, OSError) as error:
        found += (Place().report(as_mistake(error) if isinstance(error, OSError) else error),)
    return Generation(found, tuple(done))


def _repeated_names(built: Sequence[Built]) -> Iterator[Diagnostic]:
    """Letter case does not count, as on some file systems."""
    first: dict[str, Built] = {}
    for item in built:
        if item.artifacts and (other := first.setdefault(item.artifacts.name.lower(), item)) is not item:
            assert other.name_place.span
            message = f"the pipeline in {other.name_place.span.file} is also named {shown(item.artifacts.name)}"
            yield item.name_place.report(Mistake("repeated-name", message, "give each a name of its own"))
