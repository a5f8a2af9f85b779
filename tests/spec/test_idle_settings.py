"""A spec's key or a flag of `pipeline` that would have no effect where it stands is refused."""

from pathlib import Path

import pytest
from click.testing import CliRunner
from support import said, write
from syncing import Sync, at

from tidegate.cli.root import pipeline


@pytest.fixture
def sync(new_store):
    sync = Sync(new_store("csv"), new_store("duckdb"))
    sync.put((1, "a", at(0)), (1, "b", at(1)))
    return sync


def refusal(*arguments):
    result = CliRunner().invoke(pipeline, arguments)
    assert result.exit_code in (1, 2)
    assert isinstance(result.exception, SystemExit)
    return result.output


@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]])
@pytest.mark.parametrize(
    "flag", ["--target=a", "--full-refresh", "--from=1", "--to=1", "--old-rows=keep", "--sandbox=s.duckdb"]
)
def test_a_step_file_takes_no_flag_of_loads(flag, dry_run):
    write("in.csv", "id\n1\n")
    write("p.yml", "steps: [{name: a, command: convert, args: {input: in.csv, output: out.csv}}]")
    assert f"{flag.partition('=')[0]} is for specs" in refusal("run", "p.yml", flag, *dry_run)
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]])
@pytest.mark.parametrize("flags", [["--resume"], ["--old-rows=keep", "--full-refresh"]])
def test_a_spec_takes_no_flag_that_it_would_ignore(sync, flags, dry_run):
    # In an append, --old-rows also decides about rows that files share.
    sync.mode = "merge"
    assert flags[0].partition("=")[0] in refusal("run", sync.file(), *flags, *dry_run)
    assert sync.rows() == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "p.yml", "--dry-run", "--resume"], "--resume"),
        (["validate", "p.yml", "--connect"], "--connect is for a spec"),
        (["templates", "init", "basic-cleaning", "--force"], "--force needs --output"),
        (["doc", "p.yml", "--output", "page.pdf"], "ends in .md"),
        (["doc", "p.txt", "--output", "p.txt"], "which it is about"),
    ],
)
def test_other_flags_of_pipeline(arguments, words):
    write("in.csv", "id\n1\n")
    for name in ("p.yml", "p.txt"):
        write(name, "steps: [{name: a, command: convert, args: {input: in.csv, output: out.csv}}]")
    assert words in refusal(*arguments)


@pytest.mark.parametrize(
    ("watermark", "keys"), [("id", {"timezone": "UTC"}), (None, {"watermark_column": "at"}), ("at", {"sheet": "a"})]
)
def test_a_source_takes_no_key_that_it_would_ignore(sync, watermark, keys):
    sync.watermark, sync.source_keys = watermark, keys
    result = sync.attempt()
    assert (result.ok, sync.rows()) == (False, [])
    assert "has no effect" in said(result)


def test_a_source_whose_mode_is_a_variable_may_keep_its_watermark(sync):
    sync.mode, sync.source_keys = "merge", {"load_mode": "${mode:-full}"}
    sync.put((1, "a", at(0)))
    assert sync.run() == 1


@pytest.mark.parametrize("mode", ["overwrite", "append"])
def test_a_primary_key_holds_for_a_full_load_too(sync, mode):
    sync.mode, sync.watermark, sync.target_keys = mode, None, {"primary_key": "id"}
    sync.fail("repeated-key")
    sync.target_keys = {"primary_key": ["id", "v"]}
    assert sync.run() == 2
