# Algorithm 3: minibatches drawn at random with replacement.
data: mnist
model: softmax
algorithm: minibatch
alpha: 0.05
batch_size: 60
gamma: 1e-4
epochs: 10
seed: 0
checkpoint_every: 100
dtype: float32
