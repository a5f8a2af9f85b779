"""Notices a first XML record that holds the labels of the others' values."""

import json
from collections.abc import Collection, Sequence

from tidegate.document.wording import listed, shown
from tidegate.formats.csv_header import is_word, number_columns
from tidegate.formats.csv_records import CsvRecord
from tidegate.formats.files import bad_data
from tidegate.formats.xml_file import XmlFile

JUDGED_RECORDS = 60
_FEWEST_RECORDS_BELOW = 3


def refuse_labels(part: XmlFile, lines: Sequence[str], null_values: Collection[str]) -> None:
    """Stop if the first of these records, as JSON, has different words where all the others have numbers."""
    if part.skipped_records is not None or len(lines) <= _FEWEST_RECORDS_BELOW:
        return
    records = [json.loads(line) for line in lines]
    names = list(records[0])

    def cell(value: object) -> str | None:
        return value if isinstance(value, str) and value.strip() not in null_values else None

    first, *below = (CsvRecord(0, "", [cell(record.get(name)) for name in names]) for record in records)
    # One word, such as `absent`, may be a value.
    words = dict.fromkeys(word for index in number_columns(below) if (word := first.cells[index]) and is_word(word))
    if len(words) > 1:
        examples = listed(map(shown, list(words)[:3]))
        cause = f"the first record, with {examples} where the others have numbers, looks like labels"
        hint = "use skip_units: 1 to leave it out, or 0 to keep it"
        raise bad_data(part.file.name, next(part.record_lines()), cause, hint, "ambiguous-layout")
