# The second assignment: do momentum and Adam beat plain SGD, on minibatches of 600 in stored order?
data: mnist
dtype: float32
shuffle_seed: 8675309  # the order in which that assignment's loader stores the examples
gamma: 1e-4
algorithm: minibatch-sequential
batch_size: 600
epochs: 10
metric: train_loss
search_seeds: 1  # stored order draws nothing, so more seeds would only repeat these runs
seeds: 2
methods:  # alpha is the assignment's, and is where each search starts
  - {name: SGD, optimizer: sgd, alpha: 0.2}
  - {name: momentum 0.9, optimizer: momentum, beta: 0.9, alpha: 0.2}
  - {name: momentum 0.99, optimizer: momentum, beta: 0.99, alpha: 0.2}
  # This Adam divides by √v + ε, and the course's by √(v + 1e-5). With ε = √1e-5 they agree at small and at large v.
  - {name: Adam, optimizer: adam, alpha: 0.01, epsilon: 0.00316}
