"""Plays stories against one spec, as the person on call would, and compares every target after every run."""

import collections
import itertools
from datetime import timedelta

import interrupting
from stores.store import in_utc
from support import said
from syncing import connection, spec

import tidegate

# The flags that a stop may ask for, in the order in which they are granted.
FLAGS = {"--allow-deletes": "allow_deletes", "--full-refresh": "full_refresh", "--forward-only": "forward_only"}


class Drift(AssertionError):
    """A target holds other rows than the model says."""


class History:
    """A round has some events, a run that is cut short, more events, and a run that must leave every target right."""

    def __init__(self, world, stories, faults, verifies=True):
        self.world, self.chance, self.verifies = world, world.chance, verifies
        self.stories = [story(world) for story in stories]
        self.faults = itertools.cycle(self.chance.sample(faults, len(faults)))
        self.rebuildable = [name for story in self.stories for name in story.rebuildable]
        chores = [self.load_one_target]
        if self.rebuildable:
            chores += [self.rebuild_a_target, self.drop_a_target]
        self.chores = itertools.cycle(self.chance.sample(chores, len(chores)))
        self.log = []
        self.write_spec()
        # The rows that each target was last seen to have.
        self.held = {name: [] for name in self.targets}

    def play(self, rounds):
        try:
            self.cut_a_run_short()
            self.run_to_the_end()
            for number in range(1, rounds + 1):
                self.round(number)
            self.world.commit()
            self.run_to_the_end()
            self.end_quietly()
            if self.verifies:
                self.tamper_and_repair()
        except Exception as error:
            error.add_note("\n".join(["The history up to here:", *self.log]))
            raise

    def round(self, number):
        self.world.now += timedelta(days=self.chance.randint(2, 6))
        self.log.append(f"--- {self.world.now:%d %B}")
        self.world.commit(share=0.6)
        turns = [story for story in self.stories for _ in range(story.events_per_run)]
        self.chance.shuffle(turns)
        # The sources go on changing after the fault, so that the next run has more to do than to finish that one.
        half = (len(turns) + 1) // 2
        self.happen(turns[:half])
        if number % 2 == 0:
            next(self.chores)()
        self.cut_a_run_short()
        if number % 2 == 1:
            self.run_while_the_sources_change()
        self.happen(turns[half:])
        if any(story.is_broken for story in self.stories):
            self.fail_a_check()
        self.run_to_the_end()

    def end_quietly(self):
        """Runs after one small event alone, as on a busy day another may touch the same groups and hide a fault."""
        for story in self.stories:
            if story.quiet_event:
                self.log.append(f"{type(story).__name__}: {story.quiet_event}")
                getattr(story, story.quiet_event)()
                self.run_to_the_end()

    def happen(self, turns):
        for story in turns:
            self.log.append(f"{type(story).__name__}: {(name := story.next_event())}")
            getattr(story, name)()
        self.write_spec()

    def cut_a_run_short(self):
        self.log.append((fault := next(self.faults)).__name__)
        fault(self.file, self.targets, self.chance)
        self.require_whole_targets()

    def run_while_the_sources_change(self):
        """Events come between its statements. It may leave any of them to the next run, which must miss none."""
        events = [getattr(story, name) for story in self.stories for name in story.concurrent]

        def now_and_then(step):
            if events and self.chance.random() < 0.04:
                self.log.append(f"during the run, before {step}: {(event := self.chance.choice(events)).__name__}")
                event()
                self.world.commit(share=0.3)

        with interrupting.before_each_step(now_and_then, {*interrupting.STEPS, "rows", "read", "extract"}):
            self.attempt({"jobs": 1})
        self.held = {name: self.rows(name) for name in self.targets}

    def write_spec(self):
        sections = collections.defaultdict(list)
        for story in self.stories:
            for name, nodes in story.sections().items():
                sections[name] += nodes
        stores = {"app": self.world.app, "till": self.world.till, "warehouse": self.world.warehouse}
        connections = [connection(name, store) for name, store in stores.items()]
        connections.append({"id": "inbox", "type": "file", "config": {"path": "inbox"}})
        used = {node["connection_ref"] for node in (*sections["sources"], *sections["targets"])}
        self.file = spec(connections=[item for item in connections if item["id"] in used], **sections)
        self.targets = [target["id"] for target in sections["targets"]]

    def run(self, **options):
        """Runs the spec. A target that stops for a flag which the events have made due is run again with it."""
        options["jobs"] = self.chance.choice([1, 4])
        result = self.attempt(options)
        due = {flag for story in self.stories for flag in story.due_flags}
        for flag in (flag for flag in FLAGS if flag in due):
            stopped = self.asking_for(flag, result)
            if stopped:
                self.attempt({"targets": stopped, FLAGS[flag]: True, "allow_deletes": "--allow-deletes" in due})
                result = self.attempt(options)
        return result

    def asking_for(self, flag, result):
        errors = [item.message for item in result.diagnostics if item.severity == "error" and flag in item.hint]
        return tuple(item.target for item in result.loads if any(error in item.message for error in errors))

    def attempt(self, options):
        result = tidegate.run(self.file, options=tidegate.RunOptions(**options))
        errors = [item.rule for item in result.diagnostics if item.severity == "error"]
        self.log.append(f"run {options}: {', '.join(errors) or 'ok'}")
        return result

    def run_to_the_end(self):
        result = self.run()
        assert all(item.status == "loaded" for item in result.loads) and result.loads, said(result)
        self.compare(may_be_old=False)
        assert result.ok, said(result)
        if self.verifies:
            self.require_verified()
        for story in self.stories:
            story.due_flags.clear()
            story.after_run()

    def fail_a_check(self):
        start = len(self.log)
        result = self.run()
        assert not result.ok
        assert "check-failed" in "".join(self.log[start:]), said(result)
        self.require_whole_targets()
        if any(row["cents"] < 0 for row in self.held["orders"]):
            raise Drift("a row that breaks a check was committed")
        for story in self.stories:
            story.mend()

    def require_whole_targets(self):
        self.compare(may_be_old=True)

    def compare(self, may_be_old):
        """After a run that did not end well, each target must be as it was or as it should be, and never between."""
        expected = {name: rows for story in self.stories for name, rows in story.expected(self.held).items()}
        for name in self.targets:
            rows = self.rows(name)
            found, wanted = counted(rows), counted(map(plain, expected[name]))
            if found != wanted and not (may_be_old and found == counted(self.held[name])):
                raise Drift(f"{name} lacks {sample(wanted - found)}\nand should not have {sample(found - wanted)}")
            self.held[name] = rows

    def require_verified(self):
        result = tidegate.verify(self.file)
        doubted = [item for item in result.targets if item.status not in ("same", "partly_compared") or item.pending]
        assert result.ok and not doubted, f"verify disagrees: {doubted}\n{said(result)}"

    def tamper_and_repair(self):
        """A source changes and leaves its watermark alone. What is built on the repaired targets must follow."""
        if targets := tuple(name for story in self.stories for name in story.tamper()):
            self.log.append("tamper_and_repair")
            # A repair leaves the rows that --forward-only has kept.
            self._run_one("orders", full_refresh=True)
            assert not tidegate.verify(self.file, options=tidegate.RunOptions(targets=targets)).ok
            result = tidegate.verify(self.file, options=tidegate.RunOptions(targets=targets), repair=True)
            assert result.ok, result
            self.run_to_the_end()

    def rebuild_a_target(self):
        self._run_one(self.chance.choice(self.rebuildable), full_refresh=True)

    def drop_a_target(self):
        self.world.warehouse.drop(name := self.chance.choice(self.rebuildable))
        self.log.append(f"drop {name}")
        self.held[name] = []

    def load_one_target(self):
        self._run_one(self.chance.choice(self.targets))

    def _run_one(self, name, **options):
        """It may stop, or read targets that are behind. The rest of the round must make up for either."""
        self.attempt({"targets": (name,), **options})
        self.held[name] = self.rows(name)

    def rows(self, name):
        return [plain(row) for row in self.world.warehouse.rows(name) or []]


def plain(row):
    """A row without what the model cannot know: when runs took place, and the last values of a deleted row.

    Nulls are left out too, since MySQL shows a new column before the commit.
    """
    if row.get("_deleted_at"):
        return {"id": row["id"], "_deleted_at": True}
    cells = {name: in_utc(cell) for name, cell in row.items() if cell is not None and name != "valid_from"}
    return cells | {"valid_to": True} if "valid_to" in cells else cells


def counted(rows):
    return collections.Counter(frozenset(row.items()) for row in rows)


def sample(rows):
    return f"{rows.total()} rows: " + "; ".join(str(dict(sorted(row)))[:300] for row in list(rows)[:3])
