"""Accounts for the rows of a target's input that are in its quarantine."""

from collections.abc import Sequence

from tidegate.connectors.dialect import StoredColumn
from tidegate.loads.batch import Batch, Batches, with_own_version, with_rows
from tidegate.loads.deletes.held import key_among
from tidegate.loads.deletes.keys import KeySets
from tidegate.loads.executors.local import Executor
from tidegate.loads.quarantine.identity import identity_of
from tidegate.loads.quarantine.screening import Screen
from tidegate.loads.quarantine.side_rows import fingerprint_of, held_fingerprints
from tidegate.plan import names
from tidegate.plan.loads import Target
from tidegate.plan.relation import Relation
from tidegate.plan.set_aside import QUARANTINE
from tidegate.plan.sql import Sql, sql


class Quarantined:
    """The rows that break a quarantining check and that the quarantine has.

    A bad row that the quarantine lacks is still expected in the target, and so shows as missing or different.
    """

    def __init__(self, scope: Batches, target: Target, whole: Batch, loaded: Sequence[str]) -> None:
        """`loaded` are the columns of the last run, if there was one."""
        self.session = session = scope.session
        self.target = target
        # The batch without them, they themselves, and their number.
        self.rest, self.count = whole, 0
        self._rows: Relation | None = None
        screened = Screen(scope, target, scope.connections.stored_columns(target)).applied(whole).screened
        if not screened:
            return
        identity = [name for name in identity_of(scope, target, whole) if not loaded or names.match(name, loaded)]
        held = held_fingerprints(scope, target, QUARANTINE)
        bad = session.query(screened.bad._replace(order=()), [fingerprint_of(screened.bad, identity)])
        rows, known = with_own_version(whole), f"SELECT print FROM {held} WHERE print IN ({bad})"
        is_known = sql("{} IN ({})", fingerprint_of(rows, identity), Sql(known))
        self._rows = session.keep(rows.where(is_known))
        self.rest = with_rows(whole, session.keep(rows.where(sql("NOT {}", is_known))))
        self.count = self._number_of(self._rows)

    def without_last_good(self, actual: Relation, described: Sequence[StoredColumn]) -> tuple[Relation, int]:
        """Leaves out the target's rows for keys that the input gives only in such rows. Also gives their number."""
        key = [names.match(name, actual.names) for name in self.target.primary_key]
        if not (self._rows and self.target.mode.needs_key and all(key)):
            return actual, 0
        keys = KeySets(Executor(self.session), key_among(described, self.target.primary_key))
        spared = keys.kept(keys.minus(keys.of(self._rows), keys.of(self.rest.rows)))
        is_spared = keys.is_among(actual, keys.of(spared))
        return actual.where(sql("NOT {}", is_spared)), self._number_of(actual.where(is_spared))

    def _number_of(self, rows: Relation) -> int:
        return int(self.session.rows(self.session.query(rows._replace(order=()), [Sql("count(*)")]))[0][0])
