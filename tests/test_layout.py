"""The rules of docs/design.md."""

import ast
import graphlib
import re

from helpers import ROOT

from sgdrun.files import NUMERICAL_CODE, PACKAGE
from sgdrun.objectives.loss import LOSSES

FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "sgdrun").rglob("*.py")
}


def imports_of(path):
    """Anywhere in the file. The package itself only names its contents, and is left out."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            names |= {member if member in FILES else node.module for member in members}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
    return names & FILES.keys() - {"sgdrun"}


IMPORTS = {module: imports_of(path) for module, path in FILES.items()}


def test_each_folder_imports_only_from_those_above_it():
    table = (ROOT / "docs/design.md").read_text().split("| folder | job |")[1].split("\n\n")[0]
    layers = re.findall(r"`(\w+)/`", "".join(line.split("|")[1] for line in table.strip().splitlines()))
    assert {"config", "engines", "runner", "cli"} <= set(layers)
    for module, imported in IMPORTS.items():
        if (folder := f"{module}.".split(".")[1]) in layers:
            assert not {name.split(".")[1] for name in imported} & set(layers[layers.index(folder) + 1 :]), (
                module
            )


def test_no_files_import_each_other():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) == len(FILES)


def test_a_runs_id_covers_all_that_the_trainer_imports():
    covered = {path for pattern in NUMERICAL_CODE for path in PACKAGE.glob(pattern)}
    reached, waiting = set(), {"sgdrun.training.resolve", "sgdrun.training.evaluation"}
    while waiting:
        reached |= waiting
        waiting = {name for module in waiting for name in IMPORTS[module]} - reached
    outside = {
        module for module in reached if PACKAGE / FILES[module].relative_to(ROOT / "sgdrun") not in covered
    }
    # These reach a run's numbers only through its resolved config and its data's fingerprint.
    assert {module for module in outside if not module.startswith("sgdrun.config")} <= {
        "sgdrun.errors",
        "sgdrun.files",
        "sgdrun.data.room",
        "sgdrun.data.targets",
    }


def test_no_file_tests_for_the_name_of_a_loss():
    comparison = re.compile(rf"""(==|!=|\bin \() ?["']({"|".join(LOSSES)})["']""")
    assert [module for module, path in FILES.items() if comparison.search(path.read_text())] == []
