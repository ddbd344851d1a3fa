# Algorithm 1: one example per update, drawn at random with replacement.
data: mnist
model: softmax
algorithm: sgd
alpha: 0.001
batch_size: 1
gamma: 1e-4
epochs: 10
seed: 0
checkpoint_every: 6000
dtype: float32
