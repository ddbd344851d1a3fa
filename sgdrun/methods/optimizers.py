"""All optimizers, and the one that `optimizer: auto` stands for."""

from sgdrun.config import Config
from sgdrun.data.rows import is_mostly_zeros, value_count
from sgdrun.errors import quoted, suggest
from sgdrun.methods import step_rules  # noqa: F401 (registers them)
from sgdrun.methods.hessian import MATRIX_UP_TO, building_cost
from sgdrun.methods.newton import Newton
from sgdrun.methods.optimizer import OPTIMIZERS, Optimizer, Refusal
from sgdrun.methods.problem import Problem
from sgdrun.methods.variance_reduction import Miso

SMALL_ROWS = 10_000
SMALL_PRODUCTS = 20_000_000  # in a pass: Newton's method is then done before a kernel could be compiled
FEW_FEATURES = 100
WORST_CONDITION = 300  # MISO's epochs grow with the root of this


class Automatic(Optimizer):
    name, takes_alpha, converges = "auto", False, True


OPTIMIZERS[Automatic.name] = Automatic()


def optimizer_of(config: Config) -> Optimizer:
    if config.optimizer not in OPTIMIZERS:
        raise config.error(
            "optimizer",
            f"unknown optimizer {quoted(config.optimizer)}. {suggest(config.optimizer, OPTIMIZERS)}",
        )
    return OPTIMIZERS[config.optimizer]


def choose_solver(problem: Problem) -> str:
    """From sizes alone: those of the data, of its rows and of the penalty."""
    n, penalty, values = len(problem.examples), problem.penalty, value_count(problem.examples.X)
    is_small = n <= SMALL_ROWS and values * problem.outputs <= SMALL_PRODUCTS
    has_few_features = problem.outputs == 1 and building_cost(problem) <= (30 + FEW_FEATURES) * values
    if is_small or has_few_features or problem.config.engine == "numpy" or _miso_refusal(problem):
        return Newton.name
    if penalty.l1:  # no size tells how hard that is, and Newton's matrix makes up for any scales
        has_matrix = problem.features <= MATRIX_UP_TO and not is_mostly_zeros(problem.examples.X)
        return Newton.name if has_matrix and problem.outputs == 1 else Miso.name
    mean_curvature = Miso.curvature(problem) * float(problem.squared_norms.mean())
    return Miso.name if mean_curvature <= WORST_CONDITION * n * penalty.gamma else Newton.name


def _miso_refusal(problem: Problem) -> Refusal | None:
    return OPTIMIZERS[Miso.name].refusal(problem.replace(batch_size=1))
