# The smallest run of every target. It checks the pipeline; its numbers mean little.
outdir: runs/smoke

figure2:
  B: [1]
  d: [5]
  n: [10, 50]
  eta: [0.01, 0.5]
  seed: [0]
  trials: 8
  solver: auto
  etas_per_job: 1

theory:
  trials: 4
  coverage_n: [10, 50]
  thesis_m: [3, 300]
  off_centre_mu: [0, 0.3]
  off_centre_eta: [0.05, 0.4]
  balls_n: [10, 1000]
  chi2_n: [1e14]
  shift: [-0.3, 0, 0.3]
  whole_box_n: [5]
  whole_box_extra: [0, 10]

suite:
  problems: [quadratic]
  trials: 2

least_squares:
  trials: 3
  shift: [0, 2, 4]

own_data:
  radius: [0.01, 0.1]
  splits: 2
  folds: 2
  most_train_rows: 60

arks:
  seed: [0]
  train_images: 2000
  epochs: 1
  batch_size: 64
  test_images: 100
  attack_size: [0, 0.1]
  l2_size: [0.5]
