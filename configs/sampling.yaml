# Does the order of visits matter? Each order gets its own best step size.
data: mnist
dtype: float32
gamma: 1e-4
batch_size: 60
epochs: 10
alpha: 0.25  # where each search starts
seeds: 10
methods:
  - {name: with replacement, algorithm: minibatch}
  - {name: stored order, algorithm: minibatch-sequential}
  - {name: shuffle-once, algorithm: shuffle-once}
  - {name: reshuffle, algorithm: reshuffle}
