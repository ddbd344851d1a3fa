# Do momentum and Adam beat plain SGD, once each has its own best step size?
data: mnist
dtype: float32
gamma: 1e-4
algorithm: reshuffle
batch_size: 60
epochs: 10
seeds: 10
methods:  # alpha is where each search starts
  - {name: SGD, optimizer: sgd, alpha: 0.25}
  - {name: momentum, optimizer: momentum, alpha: 0.025}
  - {name: Nesterov, optimizer: nesterov, alpha: 0.025}
  - {name: Adam, optimizer: adam, alpha: 0.001}
