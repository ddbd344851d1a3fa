# The four orders of visits, after Mishchenko, Khaled and Richtárik (2020). Needs the LIBSVM file w8a:
#   sgdrun compare configs/w8a.yaml data=PATH/TO/w8a
data: w8a
test_fraction: 0
gamma: 0.002964
batch_size: 512
epochs: 250
checkpoint_every: 98  # each epoch
alpha: 1.393
schedule: inverse
decay: 0.001376  # alpha·gamma/3, so that the step tends to 3/(gamma·t)
search: none
metric: gap
methods:
  - {name: SGD, algorithm: minibatch}
  - {name: stored order, algorithm: minibatch-sequential}
  - {name: shuffle-once, algorithm: shuffle-once}
  - {name: reshuffle, algorithm: reshuffle}
