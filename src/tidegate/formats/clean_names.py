"""`clean_names`: makes `unit_price` of `Unit Price (€)`."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.plan.relation import Relation

# These carry a name's meaning: `Growth %` and `Growth` are two things.
_WORDS = {"%": " percent ", "&": " and ", "'": "", "’": ""}
_LETTERS = dict(zip("øłđðıħ", "olddih", strict=True)) | {"ß": "ss", "æ": "ae", "œ": "oe", "þ": "th"}
# As in orderId and HTTPStatus, but not in pH or kWh.
_WORD_START = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z\d])(?=[A-Z][a-z]{2})")


def clean_name(name: str) -> str:
    """Lower-case words between underscores. Latin letters lose their accents, and other scripts stay as they are."""
    text = "".join(map(_without_accent, unicodedata.normalize("NFKC", name)))
    text = re.sub(r"#(?!\w)", " number ", text)
    text = _WORD_START.sub(" ", text).lower().translate(str.maketrans(_WORDS | _LETTERS))
    # The vowels of Hindi and Thai are marks, which `\w` leaves out.
    kept = (character if unicodedata.category(character)[0] in "LNM" else " " for character in text)
    return "_".join("".join(kept).split()) or "column"


def _without_accent(character: str) -> str:
    base = unicodedata.normalize("NFD", character)[0]
    return base if base.isascii() else character


def cleaned_names(names: Collection[str]) -> dict[str, str]:
    """Each name's clean one. Where several give the same, one that is already clean or else the first keeps it."""
    cleaned = {name: clean_name(name) for name in names}
    owners = {clean: name for name, clean in reversed(cleaned.items())} | {n: n for n in names if cleaned[n] == n}
    last_numbers: dict[str, int] = {}
    for name, clean in cleaned.items():
        while owners.setdefault(cleaned[name], name) != name:
            last_numbers[clean] = last_numbers.get(clean, 1) + 1
            cleaned[name] = f"{clean}_{last_numbers[clean]}"
    return cleaned


def with_clean_names(rows: Relation) -> Relation:
    cleaned = cleaned_names(rows.names)
    return rows.with_columns(column._replace(name=cleaned[column.name]) for column in rows.columns)


def _collisions(names: Collection[str]) -> list[list[str]]:
    """The groups of names that give one clean name."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(clean_name(name), []).append(name)
    return [group for group in groups.values() if len(group) > 1]


def collision_notes(file: str, names: Collection[str]) -> list[str]:
    numbered = ((name, clean) for name, clean in cleaned_names(names).items() if clean != clean_name(name))
    return [f"{file}: {shown(name)} is read as {shown(clean)}, as its clean name is taken" for name, clean in numbered]


def refuse_split_collisions(files: str, names: Collection[str], by_file: Sequence[Collection[str]]) -> None:
    """Stops at names that no one file is known to have together, and that may so be one column."""
    for group in _collisions(names):
        if not any(set(group) <= set(own) for own in by_file):
            raise _collision(files, group, "to unite them, give the files to cat one by one")


def refuse_collisions(files: str, names: Collection[str]) -> None:
    """For files that are loaded one by one, in the next of which `price_2` could be the other column."""
    for group in _collisions(names):
        raise _collision(files, group, "the next file may have them in another order")


def _collision(files: str, group: list[str], hint: str) -> Mistake:
    message = f"{files}: {shown(group[0])} and {shown(group[1])} would both be {shown(clean_name(group[0]))}"
    return Mistake(
        "ambiguous-column", message, f"{hint}; leave clean_names out to keep them apart", argument="clean_names"
    )
