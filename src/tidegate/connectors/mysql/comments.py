"""Comments in MySQL, where a column's comment is part of its definition."""

import re
from collections.abc import Mapping

from tidegate.connectors.comments import TABLE, Comments
from tidegate.connectors.mysql.columns import STRING, json_check, where_table
from tidegate.connectors.mysql.destination import MySqlDestination
from tidegate.connectors.mysql.dialect import MARKS

_MARK = re.compile("|".join(map(re.escape, MARKS.values())))
_LONGEST_OF_TABLE = 2048
# With room for a mark.
_LONGEST_OF_COLUMN = 1000
# In a column's definition: its comment, the check that MariaDB wants after that, and the texts to pass over.
_CLAUSE = re.compile(rf"(?P<comment> COMMENT {STRING})|(?P<check> CHECK \()|{STRING}|`[^`]*`")


class MySqlComments(Comments):
    """Sets comments with one ALTER TABLE, and keeps the marks that say what a column's type cannot."""

    destination: MySqlDestination
    on_views = False

    @classmethod
    def storable(cls, text: str, name: str) -> str:
        """Comments have no characters of four bytes. A text that looks like a mark would change a column's type."""
        plain = re.sub("[\U00010000-\U0010ffff]", "?", super().storable(text, name)).replace("[tidegate:", "(tidegate:")
        return plain[: _LONGEST_OF_TABLE if name == TABLE else _LONGEST_OF_COLUMN].strip()

    def read(self) -> dict[str, str]:
        where = where_table(self.destination.name)
        found = self.destination.rows(
            f"SELECT '', CAST(table_comment AS CHAR) FROM information_schema.tables {where} UNION ALL"
            f" SELECT column_name, CAST(column_comment AS CHAR) FROM information_schema.columns {where}"
        )
        return {name: _MARK.sub("", text).strip() for name, text in found}

    def write(self, comments: Mapping[str, str]) -> None:
        table, dialect = self.destination.table(), self.destination.dialect
        [(_, definition)] = self.destination.rows(f"SHOW CREATE TABLE {table}")
        changes = [
            f"COMMENT = {dialect.string(text)}" if name == TABLE else f"MODIFY {self._column(definition, name, text)}"
            for name, text in comments.items()
            if f"CHECK ({json_check(name)})" not in definition
        ]
        # No comment is worth a copy of the table, which MariaDB would make for a JSON column.
        if changes:
            self.destination.connector.execute(f"ALTER TABLE {table} {', '.join(changes)}, ALGORITHM = INPLACE")

    def _column(self, definition: str, name: str, text: str) -> str:
        """MODIFY forgets whatever it is not told again, so all but the comment is copied from the server's."""
        dialect = self.destination.dialect
        found = re.search(rf"(?m)^  ({re.escape(dialect.quoted(name))} .*?),?$", definition)
        assert found
        line = found[1]
        place = next((part for part in _CLAUSE.finditer(line) if part.lastgroup), None)
        old = (place["comment"] if place else None) or ""
        start = place.start() if place else len(line)
        comment = " ".join([text, *_MARK.findall(old)]).strip()
        return f"{line[:start]} COMMENT {dialect.string(comment)}{line[start + len(old) :]}"
