"""The docs are current, and their examples run."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import cli, jsonl, records, run, succeed, write

from tidegate import RunOptions
from tidegate.artifacts.reference import reference
from tidegate.commands.registry import SUMMARIES_FILE, summaries

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TUTORIALS = [page for page in PAGES if page.stem.startswith("tutorial-")]


def blocks(language):
    """The examples that stand alone. A tutorial's depend on those before them."""
    pattern = re.compile(rf"(?ms)^```{language}\n(.*?)^```")
    return [
        pytest.param(code, id=f"{page.stem}-{n}")
        for page in PAGES
        if page not in TUTORIALS
        for n, code in enumerate(pattern.findall(page.read_text()))
    ]


@pytest.fixture
def sample_files(folder):
    """The files that the examples name."""
    write("orders.csv", (ROOT / "examples" / "orders.csv").read_text().replace("N/A", ""))
    jsonl(
        "customers.jsonl",
        [{"customer": "c-17", "email": "c17@example.com", "tags": ["new", "vip"], "address": {"zip": "10115"}}],
    )
    write("clean.py", "def process(record):\n    return record\n")
    write("orders.yml", "steps:\n  - {name: all, command: convert, args: {input: orders.csv, output: all.parquet}}\n")
    write("rules.yml", "rules:\n  - {field: order_id, required: true}\n")
    succeed("package create", input="orders.csv")
    succeed("db load", input="orders.csv", db="duckdb:///shop.duckdb", table="orders", create_table=True)


def test_the_reference_is_current():
    assert (ROOT / "docs" / "commands.md").read_text() == reference(), "run make docs"
    assert json.loads(Path(SUMMARIES_FILE).read_text()) == summaries(), "run make docs"


@pytest.mark.parametrize("code", [block for block in blocks("sh") if block.values[0].startswith("tidegate ")])
def test_shell_examples_succeed(code, sample_files):
    for line in code.splitlines():
        cli(*shlex.split(line, comments=True)[1:])


@pytest.mark.parametrize("code", [block for block in blocks("yaml") if "steps:" in block.values[0]])
def test_pipeline_examples_write_their_outputs(code, sample_files):
    assert run(write("example.yml", code)).outputs


def test_the_readmes_spec_runs(new_store, monkeypatch):
    shop = new_store("postgres")
    shop.put("orders", {"order_id": "int", "amount": "decimal", "updated_at": "timestamp"}, [(1, 5, "2026-01-05")])
    monkeypatch.setenv("SHOP_URL", shop.url)
    [code] = re.findall(r"(?s)```yaml\n(pipeline:.*?)```", PAGES[0].read_text())
    assert run(write("example.yml", code)).loads[0].rows == 1


@pytest.mark.parametrize("code", [block for block in blocks("python") if block.values[0].startswith("import tidegate")])
def test_python_examples_print_a_result(code, capsys, sample_files):
    exec(code, {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_does_what_it_shows(page, monkeypatch):
    Path("empty").mkdir()
    monkeypatch.chdir("empty")
    shown = 0
    for before, language, code in re.findall(r"(?ms)(.*?)^```(\w+)\n(.*?)^```", page.read_text()):
        if name := re.search(r"Save this as `(.*?)`", before):
            write(name[1], code)
        for example in re.split(r"(?m)^\$ tidegate ", code)[1:] if language == "console" else ():
            command, *lines = example.splitlines()
            done = cli(*shlex.split(command, comments=True), status=int(command.endswith("# exits with 1")))
            printed = (done.stdout + done.stderr).splitlines()
            assert [line for line in printed if line in lines] == lines, printed
            shown += len(lines)
    assert shown


def test_the_options_of_a_run_are_documented():
    page = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in RunOptions._fields if f"`{name}`" not in page] == []


def test_the_demo():
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("out"))
    assert run("examples/orders.yml").stdout.startswith(b'{"city":"Leipzig","orders":2,"revenue":340.10}')
    assert records("examples/out/orders.parquet")[1]["zip"] == "01067"
    assert [run("examples/shop.yml").loads[0].rows for _ in range(2)] == [6, 0]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_architecture_names_files_that_exist():
    named = re.findall(r"`(\w+/[\w/]+\.py)`", (ROOT / "docs" / "architecture.md").read_text())
    homes = (ROOT, ROOT / "src" / "tidegate", ROOT / "src" / "tidegate" / "spec")
    assert [name for name in named if not any((home / name).exists() for home in homes)] == []
