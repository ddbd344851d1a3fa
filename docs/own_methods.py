"""Three methods that sgdrun does not have. Load them with: sgdrun --plugin own_methods.py COMMAND"""

import numpy as np

import sgdrun


@sgdrun.method("polyak", cap=1.0)
def polyak(w, state, step):
    """The step that would take the batch's loss to 0 if it were linear, up to a cap."""
    g = step.gradient(w)
    return w - min(step.cap, step.loss(w) / (np.sum(g * g) + 1e-30)) * g


@sgdrun.method("schedule-free", beta=0.9)
def schedule_free(z, state, step):
    """Schedule-Free SGD: z takes the steps, x is its mean, and the gradient is taken between the two."""
    x = state.get("point", z)
    z = z - step.alpha * step.gradient((1 - step.beta) * z + step.beta * x)
    state["point"] = x + (z - x) / step.t
    return z


@sgdrun.loss("hinge", task="classes")
def hinge(z, y):
    """The value and the slope by the score z, for y = ±1."""
    return np.maximum(1 - y * z, 0), -y * (y * z < 1)
