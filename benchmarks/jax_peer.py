"""The JAX peer: `jit` around `lax.scan`, weights as (outputs, features), `dynamic_slice` for stored order.

As a script it does the job of `sgdrun train` on MNIST, for each step size given:
    python benchmarks/jax_peer.py OUTPUT_FOLDER BATCH_SIZE ALPHA...
"""

import gzip
import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

MNIST = Path(__file__).parent.parent / "sgdrun" / "data" / "mnist"


def residuals(z, y):
    """Softmax, or least squares where there is one output."""
    if z.shape[-1] == 1:
        return 2 * (z - y[..., None])
    return jax.nn.softmax(z) - jax.nn.one_hot(y, z.shape[-1], dtype=z.dtype)


def gradient(W, x, y, gamma):
    """One example avoids matrix products."""
    residual = residuals(W @ x if x.ndim == 1 else x @ W.T, y)
    return (jnp.outer(residual, x) if x.ndim == 1 else residual.T @ x / len(x)) + gamma * W


@partial(jax.jit, static_argnames=("outputs", "batch_size", "in_order", "optimizer"))
def train(X, y, steps, alpha, gamma, outputs, batch_size, in_order, optimizer=None):
    """The weights after each row of `steps`, which holds first rows (in order) or the batches' indices."""

    def update(carry, step):
        W, memory = carry
        if in_order and batch_size > 1:
            batch = (
                lax.dynamic_slice_in_dim(X, step, batch_size),
                lax.dynamic_slice_in_dim(y, step, batch_size),
            )
        else:
            batch = (array.at[step].get(mode="promise_in_bounds") for array in (X, y))
        g = gradient(W, *batch, gamma)
        if optimizer is None:
            return (W - alpha * g, memory), None
        change, memory = optimizer.update(g, memory)
        return (W + change, memory), None

    def stretch(carry, some_steps):
        carry, _ = lax.scan(update, carry, some_steps)
        return carry, carry[0]

    W = jnp.zeros((outputs, X.shape[1]), X.dtype)
    return lax.scan(stretch, (W, optimizer.init(W) if optimizer else None), steps)[1]


@partial(jax.jit, static_argnames=("shape",))
def train_sparse(columns, values, y, batches, alpha, shape):
    """Rows of equally many non-zeros, and no penalty, so that an update touches only its own features."""

    def update(W, batch):
        at, x = columns[batch], values[batch][..., None]
        residual = residuals((W[at] * x).sum(axis=1), y[batch])
        return W.at[at].add(-alpha / len(batch) * x * residual[:, None], mode="promise_in_bounds"), None

    return lax.scan(update, jnp.zeros(shape, values.dtype), batches)[0]


def draw_steps(n, batch_size, epochs, order, stretches, seed=0):
    """The batch size must divide n."""
    if order == "sequential":
        return np.tile(np.arange(0, n, batch_size, dtype=np.int32), epochs).reshape(stretches, -1)
    generator = np.random.RandomState(seed)
    if order == "random":
        indices = generator.randint(0, n, n * epochs)
    else:  # NumPy's shuffle: another order than Python's, but far faster for the peer
        indices = np.concatenate([generator.permutation(n) for _ in range(epochs)])
    return indices.astype(np.int32).reshape(
        (stretches, -1, batch_size) if batch_size > 1 else (stretches, -1)
    )


@jax.jit
def assess(X, y, checkpoints, gamma):
    """The error and the objective of all checkpoints, stacked into one matrix product."""
    count, outputs, features = checkpoints.shape
    z = (X @ checkpoints.transpose(2, 1, 0).reshape(features, -1)).reshape(len(X), outputs, count)
    losses = jax.nn.logsumexp(z, axis=1) - z[jnp.arange(len(X)), y]
    return (z.argmax(axis=1) != y[:, None]).mean(axis=0), losses.mean(axis=0) + gamma / 2 * (
        checkpoints**2
    ).sum((1, 2))


def read_mnist(split):
    def read(name, header):
        return np.frombuffer(
            gzip.decompress((MNIST / f"{split}-{name}-ubyte.gz").read_bytes()), np.uint8, offset=header
        )

    images = read("images-idx3", 16).reshape(-1, 784)
    return jnp.asarray(images).astype(jnp.float32) / 255, jnp.asarray(read("labels-idx1", 8).astype(np.int32))


def main(folder, batch_size, alphas, gamma=1e-4):
    training, test = read_mnist("train"), read_mnist("t10k")
    steps = draw_steps(len(training[0]), batch_size, 10, "sequential", 100)
    for alpha in alphas:
        trained = train(*training, steps, alpha, gamma, 10, batch_size, True)
        checkpoints = jnp.concatenate([jnp.zeros_like(trained[:1]), trained])
        train_error, train_loss = assess(*training, checkpoints, gamma)
        curve = np.column_stack([train_error, assess(*test, checkpoints, gamma)[0], train_loss])
        np.save(folder / f"{alpha}.npy", checkpoints)
        np.savetxt(folder / f"{alpha}.csv", curve, delimiter=",")
        print(curve[-1, 2])


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), [float(alpha) for alpha in sys.argv[3:]])
