"""An installed wheel has no checkout beside it."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    place = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", place], cwd=ROOT, check=True)
    [wheel] = place.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(place / "site")
    return place / "site"


def files_in(folder):
    paths = (path for package in ("tidegate", "generator") for path in (folder / package).rglob("*"))
    return {
        path.relative_to(folder): path.read_bytes()
        for path in paths
        if path.is_file() and "__pycache__" not in path.parts
    }


def test_the_wheel_holds_every_file_of_the_packages(installed):
    source, packed = files_in(ROOT / "src"), files_in(installed)
    assert {".py", ".json", ".yml", ".html", ".css"} <= {path.suffix for path in source}
    assert [path for path in source if packed.get(path) != source[path]] == []


def test_the_example_is_generated_from_the_wheel(installed):
    environment = os.environ | {"PYTHONPATH": str(installed), "PYTHONDONTWRITEBYTECODE": "1"}
    subprocess.run([sys.executable, "-m", "generator.run_example"], env=environment, check=True)
    assert Path("generated/orders_sync/dags/orders_sync.py").is_file()
