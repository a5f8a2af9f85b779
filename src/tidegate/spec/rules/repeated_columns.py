"""A list of columns names each one once."""

from collections.abc import Iterator

from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.wording import shown
from tidegate.plan.names import folded
from tidegate.spec.outline import Spec


def repeated_columns(spec: Spec) -> Iterator[Diagnostic]:
    lists = [
        *(list(item.mapping("columns").places.items()) for item in spec.sources),
        *(item.placed(key) for item in spec.targets for key in ("primary_key", "refresh_by", "trigger_sets")),
        *(item.placed("column") for item in spec.checks),
    ]
    for columns in lists:
        seen = set()
        for name, place in columns:
            if folded(name) in seen:
                yield place.report(Mistake("repeated-column", f"the column {shown(name)} is given twice", "keep one"))
            seen.add(folded(name))
