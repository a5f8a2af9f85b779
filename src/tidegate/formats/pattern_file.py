"""Converts text whose lines a `line_pattern` takes apart. The engine does the matching, in linear time."""

import contextlib
import os
from collections.abc import Iterator

from tidegate.document.diagnostic import Mistake
from tidegate.formats.converted_file import COMMENT, SEPARATOR, ConvertedFile
from tidegate.formats.csv_comments import COMMENT_HINT
from tidegate.formats.files import DataFile, as_pattern
from tidegate.formats.line_patterns import parse_line_pattern
from tidegate.formats.options import ReadOptions
from tidegate.formats.source import SKIP_HINT
from tidegate.plan.database import Database, QueryFailed
from tidegate.plan.sql import string

_USUAL_LONGEST_LINE = 1 << 20


class PatternFile(ConvertedFile):
    """A file, such as a log, in which a regular expression matches each whole line."""

    # Large enough for the engine to share among its threads.
    largest_block = 1 << 24

    def __init__(self, original: DataFile, options: ReadOptions, database: Database) -> None:
        super().__init__(original, options)
        self.database = database
        assert options.line_pattern
        self.pattern = parse_line_pattern(options.line_pattern)

    @property
    def csv_options(self) -> ReadOptions:
        # Only a setting leaves a line out, so nothing is taken for a title or a footer.
        above, below = self.options.skip_rows or 0, self.options.skip_footer or 0
        return super().csv_options._replace(
            quotechar="", header=False, names=self.pattern.names, skip_rows=above, skip_footer=below
        )

    def convert(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        source, result = self.scratch_path(), self.scratch_path()
        try:
            for block in blocks:
                if b"\r" in block:
                    block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
                with open(source, "wb") as file:
                    # The engine would take the start of the first line for a byte-order mark.
                    file.writelines([b"lines\n", block])
                self._cut(source, result, _longest_line(block))
                with open(result, "rb") as file:
                    yield file.read()
        finally:
            for path in (source, result):
                with contextlib.suppress(FileNotFoundError):
                    os.remove(path)

    def _cut(self, source: str, result: str, longest_line: int) -> None:
        lines = (
            f"read_csv({string(as_pattern(source))}, columns={{line: 'VARCHAR'}}, delim={string(SEPARATOR)}, quote='', "
            f"escape='', skip=1, header=false, auto_detect=false, hive_partitioning=false, compression='none', "
            f"max_line_size={longest_line}, buffer_size={longest_line * 4})"
        )
        cases = "WHEN line IS NULL OR regexp_full_match(line, '[ \\t]*') THEN NULL"
        if comment := self.options.comment:
            cases += f" WHEN starts_with(line, {string(comment)}) THEN {string(COMMENT)}"
        query = f"SELECT CASE {cases} ELSE cells END FROM ({self._select(lines)})"
        settings = "FORMAT csv, HEADER false, QUOTE '', ESCAPE '', COMPRESSION 'none', USE_TMP_FILE false"
        try:
            self.database.rows(f"COPY ({query}) TO {string(result)} ({settings})")
        except QueryFailed:
            self._refuse_invalid_pattern()
            raise

    def _select(self, lines: str) -> str:
        """Each `line` and its `cells`. One that does not match gets a cell too many, which the CSV reader refuses."""
        groups = [f"g{index}" for index in range(len(self.pattern.names))]
        # A group of the whole line tells a match with empty cells from no match.
        regex = string(f"^({self.pattern.regex})$")
        found = f"regexp_extract(line, {regex}, [{', '.join(map(string, ['matched', *groups]))}])"
        cells = f", {string(SEPARATOR)}, ".join(f"found.{group}" for group in groups)
        unmatched = f"{string(SEPARATOR * len(groups))} || line"
        either = f"CASE WHEN found.matched = '' THEN {unmatched} ELSE concat({cells}) END"
        return f"SELECT line, {either} AS cells FROM (SELECT line, {found} AS found FROM {lines})"

    def _refuse_invalid_pattern(self) -> None:
        try:
            self.database.rows(f"SELECT regexp_matches('', {string(self.pattern.regex)})")
        except QueryFailed as error:
            message = f"invalid line_pattern: {error.message.splitlines()[0]}"
            raise Mistake("bad-value", message, "the syntax is RE2's", argument="line_pattern") from None

    def explain(self, text: str, cause: str, hint: str) -> tuple[str, str]:
        hint = f"{COMMENT_HINT}; otherwise " if text.startswith("#") else ""
        return "the line does not match line_pattern", f"{hint}make the pattern match the whole line, or {SKIP_HINT}"


def _longest_line(block: bytes) -> int:
    """A length that no line exceeds."""
    step = _USUAL_LONGEST_LINE // 2
    has_long_line = any(block.find(b"\n", start, start + step) < 0 for start in range(0, len(block) - step, step))
    return len(block) + _USUAL_LONGEST_LINE if has_long_line else _USUAL_LONGEST_LINE + 2
