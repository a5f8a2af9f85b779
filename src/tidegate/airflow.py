"""What a generated DAG's tasks call. Airflow is imported late: it is no dependency of ours."""

import contextlib
import json
import logging
import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from tidegate import api
from tidegate.catalog.client.webhooks import notify
from tidegate.compiling import File, compile_file
from tidegate.connectors.registry import FILES, backend_of
from tidegate.document.diagnostic import Mistake, error_summary
from tidegate.document.render import as_text
from tidegate.document.secrets import passwords_in_url
from tidegate.document.wording import listed, shown
from tidegate.loads.connections import used_for
from tidegate.loads.ordering import Order
from tidegate.loads.planner import plan_run
from tidegate.plan.graph import DATA_FOLDER, Plan
from tidegate.plan.loads import SECRET_SUFFIX, Connection, Loads
from tidegate.plan.paths import is_remote
from tidegate.plan.results import RunOptions, RunResult
from tidegate.plan.summary import summary_of

# A second try would meet the same rows, or the same request.
_NOT_MENDED_BY_RETRY = {
    "check-failed",
    "commit-in-doubt",
    "bad-backfill",
    "bad-value",
    "no-data-folder",
    "connection-type",
    "connection-extra",
    "missing-edge",
    "logic-changed",
    "gained-column",
}
# The extras of Airflow's hooks that choose the server, the schema or the role, or that protect the connection.
_DECISIVE_EXTRA = re.compile(
    r"options|service|hostaddr|dbname|schema|target_session_attrs|unix_socket|init_command|endpoint_url|service_config"
    r"|extra__\w+__(project|location)|ssl\w*|gssencmode|channel_binding"
)
_LEVELS = {"error": logging.ERROR, "warning": logging.WARNING, "note": logging.INFO}

_log = logging.getLogger("airflow.task.tidegate")


def run_task(
    file: File,
    target: str | None = None,
    params: Mapping[str, Any] | None = None,
    run_id: str | None = None,
    dag: Any = None,
    task_instance: Any = None,
) -> None:
    """Load one target of a spec, or run a step file. Raises Airflow's exceptions if the run fails.

    Given its `run_id`, a second try does not append a full source again.
    Given its `dag`, the task refuses to load before a target that it must wait for, and that the DAG does not.
    Given its `task_instance`, it tells the spec's webhooks of a failure only on its last try.
    """
    from airflow.exceptions import AirflowException

    task = _Task(os.path.abspath(file), target, dag)
    if not (options := task.options(params or {})):
        _log.info("The backfill leaves %s alone: it has no incremental source, and appending would double it.", target)
        return
    options = options._replace(run_id=run_id, origin="airflow")
    result = task.run(options)
    if any(item.rule == "row-is-referred-to" for item in result.diagnostics) and (children := task.children()):
        _log.info("Their own loads may drop those references, so these are loaded too: %s", listed(children))
        result = task.run(options._replace(targets=(*options.targets, *children)))
    errors = [item for item in result.diagnostics if item.severity == "error"]
    is_final = any(item.rule in _NOT_MENDED_BY_RETRY for item in errors)
    if result.ok or is_final or not task_instance or task_instance.try_number > task_instance.max_tries:
        task.notify(result)
    if errors:
        # Airflow sends this on, in mail and in its own OpenLineage events, so it must quote no cell.
        raise (_final_failure() if is_final else AirflowException)(error_summary(errors))


class _Task:
    """One try of a DAG's task."""

    def __init__(self, file: str, target: str | None, dag: Any) -> None:
        self.file = file
        self.target = target
        self.dag = dag
        self.folder = os.environ.get(DATA_FOLDER, "")
        self._plan: Plan | None = None
        # It is raised within the run, which reports it as it does any other.
        self._bad_params: Mistake | None = None
        # The whole spec with the order that its databases tell, once they have been asked.
        self._linked: tuple[Loads, Order] | None = None

    def options(self, params: Mapping[str, Any]) -> RunOptions | None:
        """Gives the target's share of a run of the whole spec, or None if it has none."""
        if self.target is None:
            return RunOptions()
        whole = RunOptions(
            full_refresh=bool(params.get("full_refresh")),
            start=params.get("from") or None,
            end=params.get("to") or None,
            forward_only=bool(params.get("forward_only")),
            allow_deletes=bool(params.get("allow_deletes")),
        )
        own = whole._replace(targets=(self.target,), old_rows=params.get("old_rows") or None)
        if not (whole.start or whole.end):
            return own
        try:
            run_plan = plan_run(api.load(self.file), whole)
        except api.PipelineError:
            # As when the catalog is down. The run deals with that, and reports it.
            return own
        except Mistake as mistake:
            self._bad_params = mistake
            return own
        task = next((task for task in run_plan.tasks if task.target.id == self.target), None)
        if not task:
            return None if self.target in run_plan.loads.nodes else own
        return own if task.backfill else own._replace(start=None, end=None)

    def run(self, options: RunOptions) -> RunResult:
        """Runs, and logs how it went."""
        is_moved = self.target is None and _is_folder(self.folder)
        with contextlib.chdir(self.folder) if is_moved else contextlib.nullcontext():
            result = api.run(self.file, options=options._replace(adapt=lambda plan: self._deployed(plan, options)))
        for diagnostic in result.diagnostics:
            _log.log(_LEVELS[diagnostic.severity], "%s", as_text([diagnostic]).rstrip())
        if result.stdout:
            _log.info("%s", result.stdout.decode(errors="replace").rstrip())
        _log.info("%s", summary_of(result).rstrip())
        return result

    def notify(self, result: RunResult) -> None:
        if self.target is None:
            return
        # A run that found mistakes in the spec has not shown its plan.
        plan = self._plan or compile_file(self.file, None, os.environ, "warning", None)[0]
        for warning in notify(plan, result, [self.target]):
            _log.warning("%s", warning.message)

    def _deployed(self, plan: Plan, options: RunOptions) -> Plan:
        """Gives the plan Airflow's connections, and the workers' data folder."""
        self._plan = plan
        if self._bad_params:
            raise self._bad_params
        if not (loads := plan.loads):
            _require(self.folder, "a step file needs a folder to run in")
            return plan
        own = used_for(loads, (target for target in loads.targets if target.id in options.targets))
        for name in own:
            plan = _with_stored_connection(plan, name, self.folder)
        if self.dag and own and len(loads.targets) > 1 and not self._linked:
            self._check_order(plan, own)
        return plan

    def _check_order(self, plan: Plan, own: list[str]) -> None:
        """Raises a Mistake if the databases ask for an edge that the DAG lacks."""
        from tidegate.loads.linking import order_in_databases

        assert plan.loads and self.target
        connections, asked = plan.loads.connections, list(own)
        kinds = {connections[name].type for name in own}
        for name in used_for(plan.loads, plan.loads.targets):
            # It may lead to the same database or folder. If it cannot be opened, its own tasks say so.
            if name not in own and connections[name].type in kinds:
                with contextlib.suppress(Mistake):
                    plan = _with_stored_connection(plan, name, self.folder)
                    asked.append(name)
        assert plan.loads
        try:
            order = order_in_databases(plan.loads, asked, needed=own)
        except Mistake as mistake:
            # The run does not know the passwords of Airflow's connections yet.
            hide = plan.secrets.hide_in_message
            mistake.message, mistake.hint = hide(mistake.message), hide(mistake.hint)
            raise
        self._linked = plan.loads, order
        ids = [target.id for target in plan.loads.targets]
        # A later target that already waits for this one is on a cycle with it, where the spec's order decides.
        ordered = self._relatives(upstream=True) | (
            self._relatives(upstream=False) & set(ids[ids.index(self.target) :])
        )
        for wait in order.waits[self.target]:
            if wait.target not in ordered:
                problem = f"{shown(self.target)} must wait for {shown(wait.target)}, because {wait.reason}"
                hint = "generate the DAG with --connect, which asks the databases for the order, and deploy it"
                message = f"{problem}, but the DAG lacks that edge"
                raise Mistake("missing-edge", message, hint, summary=f"{message}: {hint}")

    def _relatives(self, upstream: bool) -> set[str]:
        return set(self.dag.get_task(self.target).get_flat_relative_ids(upstream=upstream))

    def children(self) -> list[str]:
        """The targets that refer to this one, or to those, and that can be loaded now and again by their own tasks."""
        if not (self._linked and self.target):
            return []
        (loads, order), upstream = self._linked, self._relatives(upstream=True)
        family = [self.target]
        for parent in family:
            for child in loads.targets:
                waits = order.waits[child.id]
                is_child = any(wait.is_parent and wait.target == parent for wait in waits)
                is_ready = all(wait.is_parent or wait.target in upstream for wait in waits)
                if is_child and is_ready and not child.mode.doubles_rows and child.id not in family:
                    family.append(child.id)
        return family[1:]


def _with_stored_connection(plan: Plan, name: str, folder: str) -> Plan:
    """Puts the settings of Airflow's connection with this id, if it has one, in place of the spec's."""
    assert plan.loads
    loads, connection, secrets = plan.loads, plan.loads.connections[name], []
    if stored := _stored_connection(name):
        settings = _settings(stored, connection)
        connection = _overridden(connection, settings, loads)
        secrets = [settings.get("password", ""), *passwords_in_url(settings.get("url", ""))]
    if _has_relative_path(connection, loads):
        _require(folder, f"the connection {shown(name)} has a relative path")
    return plan._replace(
        loads=loads._replace(connections={**loads.connections, name: connection}, folder=folder or loads.folder),
        secrets=plan.secrets.including([*secrets, *map(unquote, secrets)]),
    )


def _is_folder(folder: str) -> bool:
    return os.path.isabs(folder) and os.path.isdir(folder)


def _require(folder: str, reason: str) -> None:
    """There is no default: the next deployment replaces the DAG's folder, and a worker's own may not last."""
    if not _is_folder(folder):
        problem = "is not the absolute path of a folder" if folder else "is not set"
        hint = "set it, on the workers, to a folder that they share and that deployments leave alone"
        message = f"{reason}, and {DATA_FOLDER} {problem}"
        raise Mistake("no-data-folder", message, hint, summary=message)


def _value(key: str, written: str, loads: Loads) -> str | None:
    expansion = loads.variables.expand(written)
    if expansion.missing:
        return None
    return os.environ.get(expansion.text) if key.endswith(SECRET_SUFFIX) else expansion.text


def _has_relative_path(connection: Connection, loads: Loads) -> bool:
    paths = (_value(key, text, loads) for key, text in connection.config.items() if key.startswith("path"))
    return any(path is not None and not (is_remote(path) or os.path.isabs(os.path.expanduser(path))) for path in paths)


def _settings(stored: Any, connection: Connection) -> dict[str, str]:
    """Our settings, from an Airflow connection."""
    kind, backend = stored.conn_type or "generic", backend_of(connection.type)
    if kind not in ("generic", backend.name, *backend.synonyms, *backend.airflow_types):
        message = f"{shown(connection.id)} is {connection.type} in the spec, but {shown(kind)} in Airflow"
        raise Mistake("connection-type", message, "change the type in Airflow, or the id in the spec", summary=message)
    fields = {"host": stored.host, "port": stored.port, "database": stored.schema, "user": stored.login}
    # Airflow keeps a database file's path in the host.
    fields |= {"password": stored.password, "path": None if connection.type == FILES else stored.host}
    extra = _extras(stored, connection)
    settings = {key: str(value) for key in backend.keys if (value := fields.get(key) or extra.get(key))}
    _log.info("From the Airflow connection %s: %s", connection.id, listed(settings) or "nothing")
    return settings


def _extras(stored: Any, connection: Connection) -> dict[str, Any]:
    """Stops where doing without an extra could lead to another place, or take the encryption off."""
    subject = f"the Airflow connection {shown(connection.id)}"
    try:
        # Airflow's own `extra_dejson` takes what it cannot read for no extras.
        extra = dict(json.loads(stored.extra or "{}"))
    except (ValueError, TypeError):
        message = f"the extras of {subject} are not a JSON object"
        raise Mistake("connection-extra", message, "mend them in Airflow", summary=message) from None
    keys = backend_of(connection.type).keys
    unused = sorted(key for key, value in extra.items() if value and key not in keys)
    if decisive := [key for key in unused if _DECISIVE_EXTRA.fullmatch(key)]:
        message = f"{subject} has extras that cannot be applied: {listed(decisive)}"
        hint = "give the spec's connection an id that Airflow does not have"
        if "url" in keys:
            hint = f"put them into a whole URL, as the only extra, `url`; or {hint}"
        raise Mistake("connection-extra", message, hint, summary=message)
    if unused:
        _log.warning("These extras of the Airflow connection %s are not used: %s", connection.id, listed(unused))
    return extra


def _overridden(connection: Connection, settings: Mapping[str, str], loads: Loads) -> Connection:
    def is_replaced(key: str, written: str) -> bool:
        name = key.removesuffix(SECRET_SUFFIX)
        # A whole URL replaces the parts, and the parts stand in for a URL that is not set.
        is_spare = name == "url" and "host" in settings and _value(key, written, loads) is None
        return name in settings or "url" in settings or is_spare

    kept = {key: written for key, written in connection.config.items() if not is_replaced(key, written)}
    return connection._replace(config=kept | {key: value.replace("$", "$$") for key, value in settings.items()})


def _stored_connection(name: str) -> Any:
    """Airflow's connection with this id, or None if it surely has none."""
    from airflow.exceptions import AirflowNotFoundException

    try:
        from airflow.sdk import BaseHook
    except ImportError:  # Airflow 2
        from airflow.hooks.base import BaseHook
    try:
        return BaseHook.get_connection(name)
    except AirflowNotFoundException:
        pass
    # Airflow says the same when a secrets backend has failed, so each one is asked again.
    for backend in _secrets_backends():
        try:
            if _is_missing_from(backend, name):
                continue
            problem = "did not give it at first"
        except Exception as error:
            # Its message may quote the connection.
            problem = f"failed with {type(error).__name__}"
        message = f"cannot tell whether Airflow has a connection {shown(name)}: {type(backend).__name__} {problem}"
        raise Mistake("secrets-backend", message, "check that secrets backend, and run the task again", summary=message)
    return None


def _secrets_backends() -> Any:
    try:
        from airflow.sdk.execution_time.supervisor import ensure_secrets_backend_loaded as backends
    except ImportError:  # Airflow 2
        from airflow.configuration import ensure_secrets_loaded as backends
    return backends()


def _is_missing_from(backend: Any, name: str) -> bool:
    """Raises an exception if the backend cannot tell."""
    if type(backend).__name__ != "ExecutionAPISecretsBackend":
        return not backend.get_connection(conn_id=name)
    # This backend turns every error into "none", so the API server is asked directly.
    from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
    from airflow.sdk.execution_time import task_runner
    from airflow.sdk.execution_time.comms import ErrorResponse, GetConnection

    try:
        answer = task_runner.SUPERVISOR_COMMS.send(GetConnection(conn_id=name))
    except AirflowRuntimeError as error:
        answer = error.error
    if not isinstance(answer, ErrorResponse):
        return False
    if answer.error != ErrorType.CONNECTION_NOT_FOUND:
        raise AirflowRuntimeError(answer)
    return True


def _final_failure() -> Any:
    try:
        from airflow.sdk.exceptions import AirflowFailException
    except ImportError:  # Airflow 2
        from airflow.exceptions import AirflowFailException
    return AirflowFailException
