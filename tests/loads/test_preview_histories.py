"""After any edits of the sources and of the spec, a preview tells what the run then does, and changes nothing."""

import contextlib
import json

import pytest
import servers
from conftest import EFFORT
from drift.customers import Customers
from drift.files import Exports, RollingExport, Sales
from drift.history import History
from drift.logs import Clicks, Payments
from drift.orders import Orders
from drift.story import World
from previewing import previewed_and_run
from support import read
from syncing import Sync, at

pytestmark = [pytest.mark.server, pytest.mark.timeout(1800)]

ALL_STORIES = [Orders, Customers, Clicks, Payments, Sales, Exports, RollingExport]
# What each kind of store plays. With TIDEGATE_EXAMPLES, each plays them all, and for longer.
SHARES = {"postgres": [Customers], "parquet": [Sales]}
if EFFORT > 1:
    SHARES = dict.fromkeys([*SHARES, "duckdb", "sqlite", "postgres-apart", "mysql", "csv"], ALL_STORIES)


@pytest.fixture(scope="module")
def postgres_port():
    with servers.postgres("fsync=off", "timezone=Asia/Kolkata", "wal_level=logical") as port:
        yield port


class PreviewedHistory(History):
    """Previews each run before it makes it."""

    def attempt(self, options):
        keys = {target["id"]: target.get("primary_key", ()) for target in json.loads(read(self.file))["targets"]}
        world = self.world
        others = [] if world.app is world.warehouse else [world.app]
        shown, result = previewed_and_run(self.file, world.warehouse, keys, others, **options)
        self.log.append(f"run {options}: {[item.rule for item in result.diagnostics if item.severity == 'error']}")
        self.counts += [(item.added, item.changed, item.removed) for item in shown.targets if not item.is_new]
        return result

    def cut_a_run_short(self):
        pass

    def run_while_the_sources_change(self):
        pass


@pytest.mark.parametrize("seed", range(max(1, EFFORT // 2)))
@pytest.mark.parametrize("kind", SHARES)
def test_a_preview_tells_what_the_run_then_does(new_store, kind, seed):
    app = new_store("postgres")
    warehouse = app if kind == "postgres" else new_store(kind)
    with contextlib.closing(World(f"preview {kind} {seed}", app, new_store("sqlite"), warehouse)) as world:
        history = PreviewedHistory(world, SHARES[kind], [None], verifies=False)
        history.counts = []
        history.play(1 if EFFORT == 1 else 3)
    assert any(map(any, history.counts))


def test_cdc_shows_only_what_the_log_has_and_notices_a_lost_slot(new_store):
    app, store = new_store("postgres"), new_store("sqlite")
    sync = Sync(app, store, "merge", None)
    sync.source_keys, sync.target_table = {"load_mode": "cdc"}, "out"
    sync.put((1, "a", at(1)), (2, "b", at(2)), (3, "c", at(3)), (4, "d", at(4)))
    app.sql("ALTER TABLE src ADD PRIMARY KEY (id)")
    previewed_and_run(sync.file(), store, {"out": ["id"]}, [app])
    store.sql("UPDATE out SET v = 'by hand' WHERE id = 1")
    app.sql("UPDATE src SET v = 'B' WHERE id = 2; DELETE FROM src WHERE id = 3")
    [item] = previewed_and_run(sync.file(), store, {"out": ["id"]}, [app])[0].targets
    assert (item.added, item.changed, item.removed) == (0, 1, 1)
    app.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
    assert previewed_and_run(sync.file(), store, {"out": ["id"]}, [app])[0].would_fail
