"""The docs' commands and snippets run, in order, and print what the docs show.

`sh` and `python` blocks must succeed. In `console` blocks, `...` stands for any text. A `toml`
block is saved under the name on its first line. Of `yaml` blocks, the `ranklens` commands run.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import ranklens
from docs import make_reference

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *sorted((ROOT / "docs").glob("*.md")),
    ROOT / "sample_logs" / "README.md",
]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def shell(script):
    environment = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "COLUMNS": "80",
        "GITHUB_STEP_SUMMARY": "step.md",
    }
    done = subprocess.run(
        ["bash", "-ec", script], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


def without_setup(script):
    """Setting up needs the network, so `make installs` runs it. Here its names are checked."""
    for target in re.findall(r"^make (\w+)", script, re.M):
        shell(f"make -n -C {ROOT} {target}")
    for extras in re.findall(r"pip install .*\[([\w,]+)\]", script):
        assert set(extras.split(",")) <= EXTRAS.keys()
    return re.sub(r"^(make|pip install) .*", ":", script, flags=re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_page(page, tmp_path):
    shutil.copytree(ROOT / "sample_logs", tmp_path / "sample_logs")
    text, names = page.read_text(), {}
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S):
        assert language in ("sh", "console", "python", "toml", "yaml", "text")
        if language == "sh":
            shell(without_setup(block))
        elif language == "python":
            exec(block, names)
        elif language == "toml":
            (tmp_path / block.split("\n")[0].removeprefix("# ")).write_text(block)
        elif language == "yaml":
            shell("\n".join(re.findall(r"(?:run:|-) (ranklens .*)", block)) or "false")
        elif language == "console":
            for command, shown in re.findall(
                r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block, re.M
            ):
                printed = shell(command)
                assert re.fullmatch(
                    ".*".join(map(re.escape, re.split(r"\.\.\.\n?", shown))), printed, re.S
                ), printed


def test_the_reference_is_current_and_names_every_key():
    assert (ROOT / "docs" / "reference.md").read_text() == make_reference.reference()
    log = ROOT / "sample_logs" / "clicks.csv"
    for command in (ranklens.compare, ranklens.diagnose):
        for key in command(log, score="new", eta=1).to_dict():
            assert re.search(rf"`{key}(\[\])?`", make_reference.reference())


def test_the_samples_are_what_their_script_writes(tmp_path):
    shell(f"python {ROOT}/sample_logs/make.py {tmp_path}")
    made = [path for path in tmp_path.rglob("*.*") if path.suffix != ".parquet"]
    assert len(made) > 10
    for path in made:
        assert path.read_bytes() == (ROOT / "sample_logs" / path.name).read_bytes()
