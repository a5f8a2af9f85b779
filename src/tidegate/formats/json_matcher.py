"""A program that says, by its exit status, whether stretches of JSON files hold only records that fit a pattern.

It runs in processes of its own, since Python matches on one core at a time, and imports nothing of Tidegate.
"""

import marshal
import re
import sys

_BLOCK = 1 << 17
# No record that fits is looked for beyond this many bytes.
_LONGEST_RECORD = 1 << 22


def without_escaped_quotes(text: bytes) -> bytes:
    """The text with control characters in place of escaped quotes, so that each quote starts or ends a string."""
    if b"\\" not in text:
        return text
    return text.replace(b"\\\\", b"\1\1").replace(b'\\"', b"\1\2")


def fits(records: re.Pattern[bytes], path: str, start: int, end: int) -> bool:
    size = _BLOCK
    with open(path, "rb", buffering=0) as file:
        while size <= _LONGEST_RECORD:
            file.seek(start)
            text = without_escaped_quotes(file.read(min(size, end - start)))
            opening = len(text) - len(text.lstrip().removeprefix(b"[")) if start == 0 else 0
            found = records.match(text, opening)
            assert found
            if start + len(text) >= end:
                return not text[found.end() :].strip(b" \t\r\n,]")
            start += found.end()
            size = _BLOCK if found.end() else size * 2
    return False


def main() -> None:
    pattern, stretches = marshal.load(sys.stdin.buffer)
    records = re.compile(pattern)
    sys.exit(0 if all(fits(records, *stretch) for stretch in stretches) else 1)


if __name__ == "__main__":
    main()
