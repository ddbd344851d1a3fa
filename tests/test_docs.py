"""The manual's examples run as written."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import CONFIGS, ROOT, write

from sgdrun.cli import cli as commands
from sgdrun.config.comparison import load_comparison
from sgdrun.config.grid import load_sweep
from sgdrun.config.schema import KEYS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page):
    shutil.copytree(CONFIGS, "configs")
    write("houses.csv", "area,price\n" + "".join(f"{50 + i},{1000 * i}\n" for i in range(30)))
    write("new_houses.csv", "area\n70\n")
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "sh" and code.startswith("sgdrun"):
            subprocess.run(
                ["sh", "-ec", f'sgdrun() {{ "{sys.executable}" -m sgdrun "$@"; }}\n{code}'], check=True
            )
        elif language == "python":
            subprocess.run([sys.executable, "-c", code], check=True)
        elif language == "yaml":
            assert (load_comparison if "methods:" in code else load_sweep)(
                write("configs/example.yaml", code), {}
            )
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not Path(page.parent, link).exists()] == []


def test_every_key_and_command_is_described():
    assert [key for key in KEYS if f"`{key}`" not in (ROOT / "docs/config.md").read_text()] == []
    assert [
        name for name in commands.commands if f"sgdrun {name}" not in (ROOT / "docs/commands.md").read_text()
    ] == []
