"""Runs a Python transform on Arrow tables."""

import threading
from collections.abc import Mapping

from tidegate.commands.user_script import Script
from tidegate.connectors.local_tables import copied, relation_of
from tidegate.formats.arrow import as_table
from tidegate.formats.memory_table import arrow_table
from tidegate.plan.database import Database
from tidegate.plan.loads import Code
from tidegate.plan.relation import Relation

# A script is given the process's import path and standard output, and was not written for threads.
_ONE_AT_A_TIME = threading.Lock()


def transformed(database: Database, code: Code, inputs: Mapping[str, Relation]) -> Relation:
    script = Script(code.path, code.path, "transform")
    tables = {name: as_table(database, rows) for name, rows in inputs.items()}
    with _ONE_AT_A_TIME, script.loaded() as transform:
        try:
            result = transform(**tables)
            if not (hasattr(result, "__arrow_c_stream__") or isinstance(result, dict)):
                raise TypeError(f"transform returned {type(result).__name__}, not an Arrow-compatible table")
            table = arrow_table(result)
        except (Exception, SystemExit) as error:
            raise script.failure(error, "in transform") from None
    with database.arrow_stream(table) as name:
        return relation_of(database, f"FROM {copied(database, f'FROM {name}')}", table.column_names)
