# The search of the lab report: step sizes for Algorithm 1, then batch and step sizes for Algorithm 4.
cases:
  - base: alg1.yaml
    grid:
      alpha: [0.0005, 0.001, 0.002, 0.003, 0.005, 0.01, 0.02, 0.05]
    seeds: [0, 1, 2, 3, 4]

  # Stored order draws nothing, so one seed says all.
  - base: alg4.yaml
    checkpoint_every: auto
    grid:
      batch_size: [5, 10, 20, 60, 200]
      alpha: [0.005, 0.0125, 0.025, 0.05, 0.1, 0.2, 0.5, 1]
