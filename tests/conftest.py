import compileall
import os

import pytest
from helpers import ROOT, write_idx_folder
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    compileall.compile_dir(ROOT / "sgdrun", quiet=2)  # else each command that a test starts may parse it anew
    os.environ["SGDRUN_CACHE_DIR"] = str(config.cache.mkdir("sgdrun"))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pictures(in_empty_folder):
    """The `data=` argument for a small IDX folder."""
    return f"data={write_idx_folder('pictures')}"
