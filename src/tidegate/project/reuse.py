"""Keeps what an assembly made of each model, so that an editor's next one redoes only the files that have changed."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tidegate.document.diagnostic import Diagnostic
from tidegate.document.nodes import Document, Place
from tidegate.project.records import Record
from tidegate.sql.table_names import TableName


class OutdatedModel(Exception):
    """A name in a kept model's SQL stands for another id than it did."""


class LinkedSql(NamedTuple):
    """The SQL of a transform or a check once its inputs are known, with the id that each name in it was given."""

    ref: str
    code: Document
    dialect: str
    tables: list[tuple[TableName, Place, str]]


@dataclass
class AssembledModel:
    """The records that one model's file gave."""

    file: str
    text: Document
    transform: Record
    target: Record
    checks: list[Record] = field(default_factory=list)
    # For each of those records that has SQL. It is filled in when the model is kept.
    links: dict[Record, LinkedSql] = field(default_factory=dict)


class KeptModels:
    """The models of the last assembly. They count for as long as all that they share stays as it was."""

    def __init__(self) -> None:
        self._last: tuple[object, dict[str, AssembledModel]] = (None, {})

    def given(self, shared: object) -> dict[str, AssembledModel]:
        """The models by their files."""
        last_shared, models = self._last
        return models if last_shared == shared else {}

    def keep(self, shared: object, models: Iterable[AssembledModel], found: Iterable[Diagnostic]) -> None:
        """Leaves out the models in which one of the diagnostics may have been found, as it would not be found again."""
        faulty = {item.span.file if item.span else "" for item in found if item.severity == "error"}
        kept = {model.file: model for model in models if model.file not in faulty}
        if not all(file.lower().endswith(".sql") for file in faulty):
            # The mistake may be in a default.
            kept = {}
        for model in kept.values():
            for record in (model.transform, model.target, *model.checks):
                record.freeze()
        self._last = (shared, kept)

    def forget(self) -> None:
        self._last = (None, {})
