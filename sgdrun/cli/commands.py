"""The commands, in the order in which `--help` lists them."""

from sgdrun.cli.browse import list_runs, show
from sgdrun.cli.check import check
from sgdrun.cli.lab import bench, report
from sgdrun.cli.methods import compare, tune
from sgdrun.cli.optimum import optimum
from sgdrun.cli.plot import plot
from sgdrun.cli.predict import predict
from sgdrun.cli.study import sweep
from sgdrun.cli.train import init, train

COMMANDS = (init, train, predict, list_runs, show, plot, sweep, check, bench, report, tune, compare, optimum)
