# How do the best step size and the updates needed change with B, and where does linear scaling end?
data: mnist
dtype: float32
gamma: 1e-4
algorithm: reshuffle
metric: train_loss
reach: 0.31
select_by: reach  # the best alpha is the one that gets there in the fewest updates
methods:  # alpha is where each search starts
  - {batch_size: 1, alpha: 0.005, epochs: 3}
  - {batch_size: 4, alpha: 0.02, epochs: 3}
  - {batch_size: 15, alpha: 0.08, epochs: 3}
  - {batch_size: 60, alpha: 0.3, epochs: 3}
  - {batch_size: 240, alpha: 1, epochs: 5}
  - {batch_size: 1000, alpha: 1, epochs: 12}
  - {batch_size: 4000, alpha: 1, epochs: 40, checkpoint_every: 5}
