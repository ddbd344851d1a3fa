"""A right solution of every function. The tests put bugs into it."""

import random

import numpy as np


def softmax(scores):
    powers = np.exp(scores - scores.max())
    return powers / powers.sum(axis=0, keepdims=True)


def multinomial_logreg_grad_i(Xs, Ys, ii, gamma, W):
    X, Y = Xs[:, ii], Ys[:, ii]
    return (softmax(W @ X) - Y) @ X.T / len(ii) + gamma * W


def multinomial_logreg_error(Xs, Ys, W):
    return np.mean((W @ Xs).argmax(axis=0) != Ys.argmax(axis=0))


def multinomial_logreg_loss(Xs, Ys, gamma, W):
    return -np.sum(Ys * np.log(softmax(W @ Xs))) / Xs.shape[1] + gamma / 2 * np.linalg.norm(W) ** 2


def descend(Xs, Ys, gamma, W0, alpha, batches, monitor_period):
    W, models = W0.copy(), [W0]
    for t, ii in enumerate(batches, 1):
        W -= alpha * multinomial_logreg_grad_i(Xs, Ys, ii, gamma, W)
        if t % monitor_period == 0:
            models.append(W.copy())
    return models


def scan(n, B, num_epochs):
    return [np.arange(i * B, i * B + B) for _ in range(num_epochs) for i in range(n // B)]


def draw(n, B, num_epochs):
    return [np.random.randint(0, n, B) for _ in range(num_epochs * n // B)]


def stochastic_gradient_descent(Xs, Ys, gamma, W0, alpha, num_epochs, monitor_period):
    return descend(Xs, Ys, gamma, W0, alpha, draw(Xs.shape[1], 1, num_epochs), monitor_period)


def sgd_sequential_scan(Xs, Ys, gamma, W0, alpha, num_epochs, monitor_period):
    return descend(Xs, Ys, gamma, W0, alpha, scan(Xs.shape[1], 1, num_epochs), monitor_period)


def sgd_minibatch(Xs, Ys, gamma, W0, alpha, B, num_epochs, monitor_period):
    return descend(Xs, Ys, gamma, W0, alpha, draw(Xs.shape[1], B, num_epochs), monitor_period)


def sgd_minibatch_sequential_scan(Xs, Ys, gamma, W0, alpha, B, num_epochs, monitor_period):
    return descend(Xs, Ys, gamma, W0, alpha, scan(Xs.shape[1], B, num_epochs), monitor_period)


def gradient_descent(Xs, Ys, gamma, W0, alpha, num_epochs, monitor_period):
    return descend(Xs, Ys, gamma, W0, alpha, [range(Xs.shape[1])] * num_epochs, monitor_period)


def gd_nesterov(Xs, Ys, gamma, W0, alpha, beta, num_epochs, monitor_period):
    W, V, models = W0, W0, [W0]
    for epoch in range(1, num_epochs + 1):
        previous, V = V, W - alpha * multinomial_logreg_grad_i(Xs, Ys, range(Xs.shape[1]), gamma, W)
        W = V + beta * (V - previous)
        if epoch % monitor_period == 0:
            models.append(W)  # Nesterov's
    return models


def sgd_mss_with_momentum(Xs, Ys, gamma, W0, alpha, beta, B, num_epochs, monitor_period):
    W, V, models = W0, 0, [W0]
    for t, ii in enumerate(scan(Xs.shape[1], B, num_epochs), 1):
        V = beta * V - alpha * multinomial_logreg_grad_i(Xs, Ys, ii, gamma, W)
        W = W + V
        if t % monitor_period == 0:
            models.append(W)
    return models


def adam(Xs, Ys, gamma, W0, alpha, rho1, rho2, B, eps, num_epochs, monitor_period):
    W, s, r, models = W0, 0, 0, [W0]
    for t, ii in enumerate(scan(Xs.shape[1], B, num_epochs), 1):
        g = multinomial_logreg_grad_i(Xs, Ys, ii, gamma, W)
        s, r = rho1 * s + (1 - rho1) * g, rho2 * r + (1 - rho2) * g**2
        s_hat, r_hat = s / (1 - rho1**t), r / (1 - rho2**t)
        W = W - alpha * s_hat / np.sqrt(r_hat + eps)
        if t % monitor_period == 0:
            models.append(W)
    return models


def minibatch_sgd(X, y, lr, batch_size, epochs, seed):
    X, y, generator = np.array(X), np.array(y), random.Random(seed)
    w, b = np.zeros(X.shape[1]), 0.0
    for _ in range(epochs):
        order = list(range(len(y)))
        generator.shuffle(order)
        for first in range(0, len(y), batch_size):
            rows = order[first : first + batch_size]
            slopes = 2 * (X[rows] @ w + b - y[rows]) / len(rows)
            w, b = w - lr * slopes @ X[rows], b - lr * slopes.sum()
    return list(w), b, np.mean((X @ w + b - y) ** 2)
