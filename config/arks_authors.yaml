# The ARKS authors' network, schedule and ascent. It needs a GPU: on a CPU it takes days.
outdir: runs/arks_authors

arks:
  device: cuda
  network: authors
  train_images: 60000
  epochs: 45
  batch_size: 256
  learning_rate: 0.001
  schedule: constant
  ascent: amsgrad
  steps: 15
  pgd_steps: 15
  sigma: [0.5]
  gamma: [0.5, 1.0]
  test_images: 10000
