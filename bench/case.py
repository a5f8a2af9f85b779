"""One command beside the DuckDB script that a person would write for the same job."""

from typing import NamedTuple


class Case(NamedTuple):
    """Both run in a folder that holds events.csv, events.jsonl, events.parquet, users.csv and nested.jsonl."""

    title: str
    # What follows `tidegate`.
    command: str
    # SQL, or Python if it starts with `import`.
    script: str
    # A file that both write, whose rows are counted on both sides. Name outputs out.*
    output: str = ""
    # Python that makes further inputs in the folder. It is not timed.
    setup: str = ""
    # The large input is a tenth of the usual size.
    is_spreadsheet: bool = False
