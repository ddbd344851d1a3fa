"""`results.json`: all that the report's template may say. Typst reads its strings as plain text."""

from typing import Any

from sgdrun.report import accuracy, speed
from sgdrun.store.replicates import value_text
from sgdrun.studies.lab import Lab


def results_of(lab: Lab) -> dict[str, Any]:
    assert lab.timings is not None
    first = lab.standard["alg1"]
    record, data = first.record, value_text("data", first.config["data"])
    return {
        "data": "MNIST" if first.config["data"] == "mnist" else data,
        "train": f"{record.rows['train']:,}",
        "test": f"{record.rows['test']:,}",
        "features": f"{record.features:,}",
        "model": first.config["model"],
        "classifies": first.classifies,
        "gamma": f"{first.config['gamma']:g}",
        "epochs": first.config["epochs"],
        "seed": first.config["seed"],
        "checkpoints": len(first.curve["epoch"]),
        "engine": record.engine,
        "dtype": first.config["dtype"],
        "versions": ", ".join(f"{name} {version}" for name, version in record.versions.items()),
        "runs": [run.dir.name for run in lab.standard.values()],
        "standard": accuracy.standard_runs(lab),
        "searches": {search.name: accuracy.search_results(search) for search in lab.searches},
        "speed": speed.speed_results(lab.timings, lab.standard["alg4"]),
    }
