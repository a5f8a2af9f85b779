import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# TIDEGATE_EXAMPLES=20 runs twenty times as many examples, and new ones.
EFFORT = int(os.environ.get("TIDEGATE_EXAMPLES", "1"))
settings.register_profile(
    "tidegate",
    max_examples=60 * EFFORT,
    derandomize=EFFORT == 1,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("tidegate")

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def folder(tmp_path, tmp_path_factory, monkeypatch):
    """Each test works in a folder of its own, and must leave no temporary files behind."""
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("XDG_STATE_HOME", str(scratch / "state"))
    yield tmp_path
    assert not [*tmp_path.rglob(".tidegate-tmp-*"), *scratch.rglob(".tidegate-tmp-*")]


@pytest.fixture
def public():
    if not PUBLIC_DATA.is_dir():
        pytest.skip("the public sample files are not beside the checkout")
    return PUBLIC_DATA
