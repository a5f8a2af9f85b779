"""Remembers what each batch read and wrote when it last succeeded, so that `--resume` can skip it."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from tidegate.commands.registry import find_command
from tidegate.connectors.storage.outputs import write_text
from tidegate.document.diagnostic import Mistake
from tidegate.engine.inputs import Inputs
from tidegate.plan.graph import Plan, Step
from tidegate.plan.paths import covers, identity, is_stream, overlap, state_folder

# A record in another format is ignored, which only makes its steps run again.
FORMAT_VERSION = 3

# SQL whose result can change though its input has not. A test holds this against the engine's own list.
UNSTABLE_SQL = re.compile(
    r"(?i)\b(?:(?:random|uuid(?:v\d)?|gen_random_uuid|now|today|age|ago|txid_current|transaction_timestamp|"
    r"(?:next|curr|set)val|setseed)\s*\(|(?:get_)?current_\w+|localtime|pg_\w+_time|(?:using\s+|table)sample)"
)

Versions = dict[str, str | None]


def state_path(pipeline_file: str, item: str | None = None) -> str:
    """Each item of a `for_each` has a file of its own, in a folder for the pipeline."""
    names = [f"{os.path.realpath(pipeline_file)}\0{os.getcwd()}", *([] if item is None else [item])]
    hashes = (hashlib.sha256(os.fsencode(name)).hexdigest()[:32] for name in names)
    return os.path.join(state_folder(), "resume", *hashes) + ".json"


class Checkpoints:
    """The stored record of each batch's last success, and of the file versions that it read and wrote."""

    def __init__(
        self, plan: Plan, batches: Sequence[Sequence[Step]], file_readers: Mapping[str, list[int]], inputs: Inputs
    ) -> None:
        self.path = state_path(plan.file, plan.item) if plan.file else None
        self.inputs = inputs
        self.batches = {batch[-1].name: batch for batch in batches}
        owners = [batch[-1].name for batch in batches for _ in batch]
        # For each batch, the batches that read its output file.
        self._file_readers = {name: {owners[n] for n in file_readers.get(name, ())} for name in self.batches}
        self.keys: dict[str, str | None] = {}
        for name, batch in self.batches.items():
            self.keys[name] = self._key(batch)
        stored = _stored_records(self.path) if self.path else {}
        self.records: dict[str, Any] = {key: stored[key] for key in self.keys.values() if key and stored.get(key)}
        # By key, the files that its batch both read and wrote, where it has any.
        self._edited = {key: files for key, record in self.records.items() if (files := _edited_in_place(record))}
        self._positions = {key: position for position, key in enumerate(self.keys.values())}
        # The keys whose records differ from the file's. None until this run has written the file.
        self._unsaved: set[str] | None = None
        self._reads: dict[str, dict[str, Versions | None]] = {name: {} for name in self.batches}

    def _feeders(self, batch: Sequence[Step]) -> list[str]:
        """The earlier batches whose rows it takes without a file."""
        names = (item.step for step in batch for item in step.inputs if item.step and item.path is None)
        return [name for name in names if name in self.batches]

    def _key(self, batch: Sequence[Step]) -> str | None:
        """Stands for all that decides a batch's result but its files. None if nothing can."""
        earlier = [self.keys[name] for name in self._feeders(batch)]
        if not (all(earlier) and all(map(_is_repeatable, batch))):
            return None
        steps = [
            (s.name, s.command, s.arguments, [(*item[:3], dict(item.settings)) for item in s.inputs], s.output)
            for s in batch
        ]
        # An upgrade may change results, and it changes this file's time.
        return hashlib.sha256(ascii([os.stat(__file__).st_mtime_ns, earlier, steps]).encode()).hexdigest()

    def _versions(self, path: str) -> Versions:
        return {identity(name): self.inputs.version(name) for name in self.inputs.matching(path)}

    def unchanged(self, done: set[str]) -> set[str]:
        """The batches that need not run, by their last steps' names. Those in `done` are known not to."""
        skipped = set(done)
        rewritten: list[str] = []
        for name, batch in self.batches.items():
            record, output = self.records.get(self.keys[name] or ""), batch[-1].output
            command = find_command(batch[-1].command)
            prints = (
                output
                and is_stream(output.path)
                and not (command and not command.gives_rows and (command.is_check or command.parts_folder))
            )
            if record and not prints and self._still_holds(record, rewritten):
                skipped.add(name)
            else:
                rewritten += [*(record["wrote"] if record else ()), *([output.path] if output else ())]
                rewritten += [command.parts_folder(batch[-1].arguments)] if command and command.parts_folder else []
        for name, batch in reversed(self.batches.items()):
            # Only running it again can tell a reader its columns' types. A change in place must not be made twice.
            if self.is_read_again(name, skipped) and not (self.written_file(name) or self.keys[name] in self._edited):
                skipped.discard(name)
            if name not in skipped:
                skipped.difference_update(self._feeders(batch))
        return skipped

    def is_read_again(self, name: str, skipped: set[str]) -> bool:
        """Whether a batch that has to run reads this one's output file."""
        return bool(self._file_readers[name] - skipped)

    def written_file(self, name: str) -> Any:
        """What a batch recorded of its output's columns, if anything."""
        return self.records.get(self.keys[name] or "", {}).get("file")

    def _still_holds(self, record: Any, rewritten: list[str]) -> bool:
        files = record["read"] | record["wrote"]
        if any(overlap(path, new) for path in files for new in rewritten):
            return False
        return all(None not in known.values() and self._versions(path) == known for path, known in files.items())

    def note_read(self, name: str, path: str) -> None:
        """Record an input's version.

        Call before the file is read, so that a change during the run shows at the next.
        """
        if self.path and path not in self._reads[name]:
            # An output that waits for a check has no version until it is published.
            is_held = any(covers(path, held) for held in self.inputs.held)
            self._reads[name][path] = None if is_held else self._versions(path)

    def note_start(self, name: str) -> None:
        key = self.keys[name] or ""
        self._edited.pop(key, None)
        if self.records.pop(key, None) and self._unsaved is not None:
            self._unsaved.add(key)
        for feeder in self._feeders(self.batches[name]):
            self._reads[name] |= self._reads[feeder]

    def note_success(self, name: str, written: Sequence[str], output: object) -> None:
        if self.path and (key := self.keys[name]):
            wrote = {path: self._versions(path) for path in written if not is_stream(path)}
            # A batch that replaced its own input is done, and must not be applied again to its result.
            own = {file: version for versions in wrote.values() for file, version in versions.items()}
            read = {
                path: {file: own.get(file, version) for file, version in (versions or self._versions(path)).items()}
                for path, versions in self._reads[name].items()
            }
            # The same holds for earlier batches that changed this file in place: their work is in it.
            for earlier, edited in self._edited.items():
                if self._positions[earlier] < self._positions[key] and (again := edited & own.keys()):
                    record, self._unsaved = self.records[earlier], None
                    for known in (*record["read"].values(), *record["wrote"].values()):
                        known |= {file: own[file] for file in known.keys() & again}
            self.records[key] = {"read": read, "wrote": wrote, "file": output}
            if edited := _edited_in_place(self.records[key]):
                # Losing this record would apply the batch twice, so it is not left to a line that is only appended.
                self._edited[key], self._unsaved = edited, None
            self._save(self.path, key)

    def _save(self, path: str, key: str) -> None:
        """Write all records once, and then add a line for each batch, so that many steps cost no more each."""
        # The run has succeeded whether or not this can be written.
        with contextlib.suppress(Mistake, OSError):
            if self._unsaved is None:
                write_text(path, _line(self.records))
            else:
                self._unsaved.add(key)
                with open(path, "a", encoding="utf-8") as file:
                    file.write("\n" + _line({changed: self.records.get(changed) for changed in self._unsaved}))
            self._unsaved = set()


def _line(records: dict[str, Any]) -> str:
    return json.dumps({"format": FORMAT_VERSION, "batches": records})


def _stored_records(path: str) -> dict[str, Any]:
    """A later line overrides an earlier one. One that was cut off is ignored, like one that was never written."""
    records: dict[str, Any] = {}
    with contextlib.suppress(OSError), open(path, "rb") as file:
        for line in file:
            with contextlib.suppress(ValueError, KeyError, TypeError):
                if (stored := json.loads(line))["format"] == FORMAT_VERSION:
                    records |= stored["batches"]
    return records


def _edited_in_place(record: Any) -> set[str]:
    read, wrote = ({file for known in record[part].values() for file in known} for part in ("read", "wrote"))
    return read & wrote


def _is_repeatable(step: Step) -> bool:
    command = find_command(step.command)
    if not (command and command.is_built_in and command.is_repeatable(step.arguments)) or command.database_use:
        return False
    codes = [step.arguments.get(name, "") for name, item in command.parameters.items() if item.arg.syntax != "text"]
    return not UNSTABLE_SQL.search(" ".join(code if isinstance(code, str) else " ".join(code) for code in codes))
