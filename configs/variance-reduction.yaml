# With a constant step, SGD stalls at its noise. Methods that correct each gradient by stored ones do not.
data: mnist
dtype: float64
gamma: 1e-4
batch_size: 1
epochs: 30
checkpoint_every: 60000  # each epoch
metric: gap
x: passes
factor: 2
search_seeds: 1
seeds: 3
methods:  # alpha is where each search starts
  - {name: SGD, alpha: 0.002}
  - {name: SVRG, optimizer: svrg, alpha: 0.02, epochs: 15}  # an epoch of it takes two passes
  - {name: SAGA, optimizer: saga, alpha: 0.02}
  - {name: MISO, optimizer: miso}
