"""Sorts the tests into tiers. `pytest -m fast` runs those that are neither `server`, `spark` nor `slow`.

A test is marked `server` by what it asks for: a fixture that starts one, or a store of a kind that lives in one.
Where that cannot be seen, as in a helper from another file, the test has to carry the mark itself.
Property tests are `slow`, and so are those that share something costly through an `xdist_group`.
"""

import functools
import inspect
import re

import pytest
import servers

_KIND = r"(postgres|mysql|bigquery|s3)(-apart|-remote)?"
_SERVER_FIXTURES = {"postgres_port", "mariadb_port", "bigquery_endpoint", "s3_server", "spark_url"}
# With one of these, a test can get a server while it runs.
_OPEN_FIXTURES = {"new_store", "request"}
_STORE_CLASS = r"(Postgres|MySql|BigQuery|S3)Store"
_STARTS_A_SERVER = re.compile(
    rf'\b(new_store\(|new_store, |mart\(|Database\()"{_KIND}"'
    rf"|\b({_STORE_CLASS}|servers\.(postgres|mariadb|bigquery)|serving|chromium|connect_server|Airflow)\("
)
# Each of these tests takes a second or more, and each file five seconds or more. They are the starts of test ids.
SLOW = (
    "cli/test_cli.py::test_every_described_command_line_works",
    "commands/test_row_commands.py::test_positions_hold_across_threads",
    "engine/spark/test_spark_sql.py::test_a_query_that_is_too_long_to_plan",
    "engine/test_memory.py",
    "formats/test_csv.py::test_no_row_is_lost_where_the_engines_threads_meet",
    "formats/test_odd_records.py",
    "formats/test_public_data.py",
    "formats/test_xml.py::test_deep_nesting_within_the_limit",
    "loads/test_changed_columns.py",
    "loads/test_changes_together.py",
    "loads/test_deletes.py",
    "loads/test_descriptions.py",
    "loads/test_drift.py",
    "loads/test_file_sources.py",
    "loads/test_late_rows.py",
    "loads/test_load_appends.py",
    "loads/test_load_versions.py",
    "loads/test_loads_in_use.py",
    "loads/test_loads_of_values.py::test_hard_values",
    "loads/test_loads_under_faults.py",
    "loads/test_local_times.py",
    "loads/test_ordering.py",
    "loads/test_parallel_faults.py",
    "loads/test_preview.py",
    "loads/test_quarantine.py",
    "loads/test_quarantine_release.py",
    "loads/test_rebuilt_types.py",
    "loads/test_referred_tables.py",
    "loads/test_refresh.py",
    "loads/test_sandboxes.py",
    "loads/test_selectors.py",
    "loads/test_sent_filters.py::test_random_filters",
    "loads/test_source_queries.py",
    "loads/test_spec_runs.py::test_state_too_large_for_one_value",
    "loads/test_verify.py",
    "loads/test_views.py",
    "overall/test_backends.py",
    "overall/test_docs.py::test_a_tutorial_does_what_it_shows",
    "overall/test_docs.py::test_shell_examples_succeed",
    "overall/test_extending.py",
    "overall/test_faults.py",
    "overall/test_limits.py",
    "overall/test_style.py",
    "overall/test_wheel.py",
    "overall/test_write_modes.py",
    "project/test_first_project.py::test_what_python_prints",
    "project/test_models.py",
    "project/test_replicate.py",
    "project/test_unit_tests.py",
    "spec/test_spec_rules.py::test_time_grows_with_the_number_of_nodes",
    "spec/test_spec_rules.py::test_too_many_nodes_are_refused",
)
_MARKS = [
    "fast: needs no server and is not slow; set automatically",
    "server: starts or uses a server; set automatically where that can be seen",
    "slow: needs no server, but takes too long for the fast tier",
    "makes_no_run: only validates, so it has no Spark variant",
]


def pytest_configure(config):
    for line in _MARKS:
        config.addinivalue_line("markers", line)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    servers.are_forbidden = config.option.markexpr == "fast"
    for item in items:
        if _needs_a_server(item):
            item.add_marker("server")
        elif _is_slow(item):
            item.add_marker("slow")
        if not {mark.name for mark in item.iter_markers()} & {"server", "spark", "slow"}:
            item.add_marker("fast")


def _is_slow(item):
    if item.get_closest_marker("xdist_group") or getattr(item.function, "is_hypothesis_test", False):
        return True
    return item.nodeid.removeprefix("tests/").startswith(SLOW)


def _needs_a_server(item):
    if _SERVER_FIXTURES.intersection(item.fixturenames):
        return True
    parameters = list(item.callspec.params.values()) if hasattr(item, "callspec") else []
    if _OPEN_FIXTURES.intersection(item.fixturenames) and _names_a_kind(parameters):
        return True
    fixtures = [definitions[-1].func for definitions in item._fixtureinfo.name2fixturedefs.values()]
    return any(map(_starts_a_server, [item.function, *fixtures]))


def _names_a_kind(value):
    if isinstance(value, list | tuple):
        return any(map(_names_a_kind, value))
    if isinstance(value, type):
        return bool(re.fullmatch(_STORE_CLASS, value.__name__))
    # A source's kind and a target's may be written together, as in mysql>parquet.
    return isinstance(value, str) and any(re.fullmatch(_KIND, kind) for kind in re.split("[> ]", value))


@functools.cache
def _starts_a_server(code):
    """Looks at a function, and at the functions and classes of its own file that it calls."""
    source, module = _source_of(code), inspect.getmodule(code)
    if _STARTS_A_SERVER.search(source):
        return True
    called = [vars(module).get(name) for name in set(re.findall(r"(?<![\w.])(\w+)\(", source)) - {code.__name__}]
    helpers = [item for item in called if inspect.isfunction(item) or inspect.isclass(item)]
    return any(_STARTS_A_SERVER.search(_source_of(item)) for item in helpers if item.__module__ == module.__name__)


@functools.cache
def _source_of(code):
    try:
        return inspect.getsource(code)
    except OSError:  # A class that `namedtuple` has made.
        return ""
