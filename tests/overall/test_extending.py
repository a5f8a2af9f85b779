"""A command and a rule each take one file and one line, in a copy of the package."""

import re
import shutil
from pathlib import Path

from spec_support import HEADER, small_spec
from support import cli, write

import tidegate

GUIDE = Path(__file__).parents[2] / "docs" / "architecture.md"


def test_the_guides_additions_work(folder, monkeypatch):
    package = Path(shutil.copytree(Path(tidegate.__file__).parent, "copy/tidegate"))
    files = re.findall(r"(?ms)^```python\n# ((?:commands|spec)/\S+\.py)\n(.*?)^```", GUIDE.read_text())
    lines = re.findall(r"(?m)^\| `((?:commands|spec)/\S+\.py)` \| `(\w+)` \| `(.+)` \|$", GUIDE.read_text())
    assert len(files) == len(lines) == 2
    for name, code in files:
        write(package / name, code)
    for name, listing, line in lines:
        write(package / name, re.sub(rf"(?m)^{listing} = .*\n", rf"\g<0>    {line}\n", (package / name).read_text()))
    monkeypatch.setenv("PYTHONPATH", str(folder / "copy"))

    assert cli("positive", write("in.csv", "n\n2\n-1\n1\n"), "--field", "n").stdout == "n\n2\n1\n"

    file = small_spec(pipeline=HEADER | {"owner": "nobody"})
    assert "warning[owner-address]" in cli("pipeline", "validate", file).stderr
