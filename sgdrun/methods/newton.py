"""Newton's method, in float64. An update is one step on all rows, and so an epoch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sgdrun.config import Config
from sgdrun.data.room import allocate, spans
from sgdrun.data.rows import Array, SparseRows, Split
from sgdrun.methods.hessian import MATRIX_UP_TO, FeatureMatrix, Hessian, building_cost, product_cost
from sgdrun.methods.optimizer import Evidence, Optimizer, Refusal, State, register
from sgdrun.methods.problem import Problem
from sgdrun.objectives.objective import Block, Objective
from sgdrun.objectives.penalty import Penalty

CHEAP = 2e7  # multiplications
EXACT_FIT = 1e-12  # of the loss at the start: below it, f is too near 0 to measure f − f* against
SETTLED = 1e-3  # f − f*, relative to f, at which a run that is known to have no minimum stops
RUNAWAY_STEPS = 4
SAMPLE_ROWS_EACH = 100  # parameter
SAMPLE_STEPS = 6
ROUNDS = 100  # of changes to the set of weights that are not 0


@register
class Newton(Optimizer):
    name, takes_alpha, takes_all_rows = "newton", False, True
    converges = evidence_is_free = True

    def update(self, w: Array, state: State, step: Any) -> Array:
        if state:
            _step(step.problem, step.objective, state)
        else:
            _begin(step.problem, step.objective, w, state)
            if not _step_from_sample(step.problem, step.objective, state):
                _step(step.problem, step.objective, state)
        return state["exact"]

    def shrinking(self, problem: Problem) -> float:
        return 0.0

    def evidence(self, problem: Problem, w: Array, state: State, value: Callable[[], float]) -> Evidence:
        has_none = state["runaway"] >= RUNAWAY_STEPS
        is_known = state["measured"] and not state["runaway"]
        # The gap is that before the last step, so an exact fit's is set against what is left of its f.
        gap = state["gap"] * (state["value"] / state["size"] if state["size"] > 2 * state["value"] else 1)
        gap = gap if state["size"] == EXACT_FIT * state["start"] else state["gap"]
        return Evidence(
            state["value"], gap if is_known else np.inf, "Newton's decrement", False, not has_none
        )

    def refusal(self, problem: Problem) -> Refusal | None:
        config = problem.config
        if problem.loss.function:
            return "model", (
                f"the fit needs second derivatives, which model '{problem.loss.name}' does not give. Say how to"
                " train it, as with optimizer=sgd alpha=0.01 epochs=20."
            )
        for key in ("algorithm", "iterate"):
            if config.get(key) != Config().get(key):
                return key, f"{key} does not apply to optimizer 'newton'. Remove it, or write {key}=null."
        if problem.batch_size < len(problem.examples):
            return "batch_size", "optimizer 'newton' takes all rows in each step. Remove batch_size."
        return None


def _may_run_away(problem: Problem) -> bool:
    return problem.loss.may_lack_minimum and problem.penalty.is_zero


def _begin(problem: Problem, objective: Objective, w: Array, state: State) -> None:
    w = w.astype(np.float64)
    value = objective.value(w)
    separated = _may_run_away(problem) and problem.loss.classifies and _one_feature_separates(objective)
    state.update(exact=w, start=value, value=value, size=value, gap=value, measured=False)
    state.update(products=0, runaway=0, separated=separated)


def _step_from_sample(problem: Problem, objective: Objective, state: State) -> bool:
    """The first steps need no precision, so with many rows they are taken on a few. True if that helped."""
    X, y, weights = problem.examples.X, problem.examples.y, problem.examples.weights
    count = max(SAMPLE_ROWS_EACH * state["exact"].size, min(len(y) // 30, 100_000))
    if problem.loss.is_quadratic or problem.penalty.l1 or len(y) < max(8 * count, 50_000):
        return False
    rows = np.sort(np.random.RandomState(0).randint(0, len(y), count))
    some = Split(
        X.take(rows) if isinstance(X, SparseRows) else X[rows],
        y[rows],
        None if weights is None else weights[rows],
    )
    sample, own = Problem(problem.config, some, problem.outputs), State()
    on_sample = sample.objective(objective.threads)
    _begin(sample, on_sample, state["exact"], own)
    for _ in range(SAMPLE_STEPS):
        if own["gap"] > 1e-3 * own["value"]:
            _step(sample, on_sample, own)
    value = objective.value(own["exact"])
    if value < state["value"]:
        state.update(exact=own["exact"], value=value, size=value)
    return value < state["start"]


def _step(problem: Problem, objective: Objective, state: State) -> None:
    w, value = state["exact"], state["value"]
    scores = allocate((len(problem.examples), len(w)), np.float64)
    gradient = objective.gradient(w, scores)
    size = max(value, EXACT_FIT * state["start"])
    goal = (problem.config.tolerance or 1e-15) * size

    hessian = _hessian(problem, objective, scores, state)
    precision = float(np.clip(np.sqrt(state["gap"] / (size or 1)), 1e-3, 0.1))
    if problem.penalty.l1:
        change, gain = _sparse_step(problem.penalty, hessian, w, gradient, precision)
    else:
        change = hessian.solve(-gradient, precision)
        gain = -float(np.vdot(gradient, change)) / 2
    if problem.loss.couples_outputs:  # adding one number to all biases changes nothing: keep their sum at 0
        change[:, problem.features :] -= change[:, problem.features :].mean(axis=0)
    score_change = objective.scores(change)
    length, value = _line_search(objective, w, change, scores, score_change, value, gain)

    is_measured = hessian.solved and (hessian.is_exact or precision < 0.01 or gain == 0)
    state.update(exact=w + length * change, value=value, size=size, gap=abs(gain))
    state.update(measured=is_measured, products=hessian.products)
    if _may_run_away(problem):
        _watch_for_runaway(objective, scores, score_change, length, state, goal)


def _hessian(problem: Problem, objective: Objective, scores: Array, state: State) -> Hessian:
    """An earlier step's matrix of features still preconditions well, and is kept while a new one costs more."""
    hessian = Hessian(objective, scores)
    if problem.features > MATRIX_UP_TO:
        return hessian
    budget = max(CHEAP, max(state["products"], 5) * product_cost(problem))
    is_new = "root" not in state or (not problem.loss.is_quadratic and building_cost(problem) <= budget)
    if is_new:
        state.update(FeatureMatrix.of(objective, hessian.curvatures)._asdict())
    hessian.matrix = FeatureMatrix(*(state[name] for name in FeatureMatrix._fields))
    hessian.is_exact = problem.outputs == 1 and (is_new or problem.loss.is_quadratic)
    return hessian


def _sparse_step(
    penalty: Penalty, hessian: Hessian, w: Array, gradient: Array, precision: float
) -> tuple[Array, float]:
    """The change that minimises the quadratic model plus the l1 term, and what that gains.

    With the weights' signs held fixed, the l1 term is linear. So solve for those signs, go as far as they hold
    or as still pays with the crossing weights left at 0, and repeat.
    """
    is_weight, only_l1 = np.arange(w.shape[1]) < penalty.features, penalty._replace(gamma=0)
    point, slope, gain = w, gradient, 0.0
    for _ in range(ROUNDS):
        steepest = penalty.shortest_subgradient(point, slope)
        steepest = _without_the_weakest(steepest, at_zero=(point == 0) & is_weight)
        signs = np.where(point == 0, -np.sign(steepest), np.sign(point)) * is_weight
        free = (signs != 0) | ~is_weight
        while True:
            change = hessian.solve(-steepest * free, precision, free)
            turns_back = (point == 0) & (change * signs < 0)
            if not turns_back.any():
                break
            free &= ~turns_back
        if -float(np.vdot(steepest, change)) / 2 <= max(precision**2 * gain, 1e-18 * only_l1.value(point)):
            return point - w, gain
        crossing = np.divide(-point, change, out=np.full(w.shape, np.inf), where=change * signs < 0)
        safe, length = min(1.0, float(crossing.min())), 1.0
        while True:
            moved = np.where(crossing <= length, 0, point + length * change)
            product = hessian.times(moved - point)
            gained = -float(np.vdot(slope + product / 2 + penalty.l1 * signs, moved - point))
            if gained > 0 or length == safe:
                break
            length = max(length / 4, safe)
        point, slope, gain = moved, slope + product, gain + gained
    hessian.solved = False
    return point - w, gain


def _without_the_weakest(steepest: Array, at_zero: Array) -> Array:
    """Let in about as many weights as are in already. Too many at once would only have to leave again."""
    room, pulls = 10 + int(np.count_nonzero(~at_zero)), np.abs(steepest[at_zero])
    if np.count_nonzero(pulls) <= room:
        return steepest
    return np.where(at_zero & (np.abs(steepest) < np.partition(pulls, -room)[-room]), 0, steepest)


def _line_search(
    objective: Objective,
    w: Array,
    change: Array,
    scores: Array,
    score_change: Array,
    value: float,
    gain: float,
) -> tuple[float, float]:
    """The length of the step, and the objective there. Where a whole step disappoints, the best one."""

    def value_at(length: float) -> float:
        loss = objective.mean_loss(lambda rows: scores[rows] + length * score_change[rows])
        total = loss + objective.penalty.value(w + length * change)
        return total if total == total else np.inf

    def falls_at(length: float) -> bool:
        def slope(block: Block) -> float:
            along = score_change[block.rows]
            residuals = objective.loss.residual(scores[block.rows] + length * along, block.y)
            return float(np.vdot(block.weights * residuals, along))

        point = w + length * change
        of_penalty = objective.penalty.shortest_subgradient(point, objective.penalty.gradient(point))
        return bool(objective.sum(slope, with_features=False) + np.vdot(of_penalty, change) < 0)

    if (whole := value_at(1.0)) <= value - gain / 4 + 1e-14 * value:
        return 1.0, whole
    low, high = 0.125, 1.0
    while not falls_at(low):
        low, high = low / 8, low
        if low < 1e-30:
            return 0.0, value
    # A loss with straight pieces has no curvature to guide the step, so its length must be nearly exact.
    for _ in range(30 if objective.loss.has_straight_pieces else 3):
        middle = (low + high) / 2
        low, high = (middle, high) if falls_at(middle) else (low, middle)
    return low, value_at(low)


def _watch_for_runaway(
    objective: Objective, scores: Array, score_change: Array, length: float, state: State, goal: float
) -> None:
    """There is no minimum if the loss has all but stopped falling, yet some scores keep moving."""
    farthest = worst = 0.0
    for rows in spans(len(scores)):
        moved = length * score_change[rows]
        farthest = max(farthest, (np.ptp(moved, axis=1) if moved.shape[1] > 1 else np.abs(moved)).max())
        worst = max(worst, objective.loss.value(scores[rows] + moved, objective.examples.y[rows, None]).max())
    state["runaway"] = state["runaway"] + 1 if state["gap"] <= goal and farthest > 0.3 else 0
    if state["separated"]:
        state["runaway"] = RUNAWAY_STEPS if state["gap"] <= SETTLED * state["size"] else 1
    if objective.loss.classifies and worst < np.log(2):
        state["runaway"] = RUNAWAY_STEPS  # every example is on its right side, so scaling W up pays


def _one_feature_separates(objective: Objective) -> bool:
    """Whether a feature of one sign never occurs with some class: its weight there can fall for ever."""
    classes = np.arange(objective.examples.y.max() + 1)

    def counts(block: Block) -> Array:
        members = (block.weights * np.equal(block.y, classes)).T
        return np.array([members @ (block.X > 0), members @ (block.X < 0)])

    above, below = objective.sum(counts)
    return bool(((above.any(axis=0) != below.any(axis=0)) & ~(above + below).all(axis=0)).any())
