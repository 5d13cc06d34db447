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
