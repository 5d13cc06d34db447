# Every setting, at its default. A list may be one value; its order and repeats do not matter.

outdir: .                # holds results/ and figures/
progress: true           # one progress bar; false shows Snakemake's full log

# Your own problems, each a target. `kerneldro init --study NAME` writes one.
studies: {}

# What a study runs with unless it says otherwise.
study_defaults:
  n: [10, 100]
  seed: [0]
  trials: 200            # per seed
  test_size: 100000      # rows that estimate the true risk, if the study has no formula
  choose: []             # rules that pick a radius from the data: cv, holdout, bootstrap
  folds: 5               # for cv
  holdout: 0.2           # the share of rows that holdout leaves out
  reliability: 0.9       # that the bootstrap aims for,
  resamples: 50          # on this many resamples

# How figures look. Changing it solves nothing again.
style:
  width: auto            # or one or two (columns of a paper), or inches
  font: null             # serif, sans-serif, or an installed font's name
  font_size: 9
  matplotlib: null       # a style's name, or a .mplstyle file
  caption: true          # false leaves it out of the figure; it is always in a .txt beside it

# Figure 2 of Zeng and Lam (2022), at the paper's size.
figure2:
  B: [1, 10, 100]        # z is uniform on [-B, B]^d; 1e-6 to 1e6
  d: [5]                 # 1 to 100
  n: [10, 20, 50, 100, 200]  # data points, and as many constraint points; 2 to 2000
  eta: [0.01, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]  # radii; 0 is ERM
  seed: [0]              # each seed is an independent batch of trials
  trials: 500            # per seed; up to 100000
  solver: auto           # or clarabel or mosek: the paper's dual program, through CVXPY
  etas_per_job: all      # 1 gives one job per (B, d, n, eta, seed)

# The paper's theorems, as experiments.
theory:
  seed: [0]
  trials: 500
  delta: 0.05            # the bounds hold with probability 1 - delta
  d: 5                   # z is uniform on [-1, 1]^d, in coverage, thesis and off_centre
  n: 50                  # in thesis, off_centre and Theorem 3.1's terms
  bandwidth: 1.8         # of the fixed Gaussian kernel, in coverage, thesis and whole_box
  norm: 0.1              # the best loss's RKHS norm, M
  coverage_n: [10, 50, 200, 1000]
  thesis_m: [1, 3, 10, 30, 100, 300, 1000, 3000]  # sizes of the hypothesis class; up to 5000
  off_centre_mu: [0, 0.1, 0.3]  # the mean of each coordinate of z
  off_centre_eta: [0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 1.0]
  balls_n: [10, 100, 1000, 1e4, 1e5, 1e6]  # for all three balls; up to 1e8
  chi2_n: [1e8, 1e10, 1e12, 1e14, 1e15]    # more for chi-square, whose theorem needs 1.3e13
  shift: [-0.6, -0.45, -0.3, -0.15, 0, 0.15, 0.3, 0.45, 0.6]  # of the test mean; -1 to 1
  shift_n: 1000
  whole_box_d: 3         # columns; the value is proved for up to 3, and often for 4
  whole_box_n: [5, 10, 30]
  whole_box_extra: [0, 10, 100, 1000]  # sampled points, beside the whole box
  whole_box_trials: 40   # or `trials`, if that is fewer

# Kernel DRO's uncertain least squares.
least_squares:
  seed: [0]
  trials: 200
  instance: 0            # the seed of the matrices A and B and the vector b
  n: 10                  # training points from U[-1/2, 1/2]
  extra_points: 50       # from U[-1, 1]
  eta: [0.1, 0.5]
  shift: [0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4]  # the test range is 1 + shift times as wide

# ERM and each ball on a CSV file. Set path, target and task; with none, it uses the diabetes data.
own_data:
  path: null             # relative to the folder that you run in
  target: null           # the column to predict, in any letter case
  task: null             # regression, or classification into two classes
  features: null         # a list of columns; null takes all the others
  categorical: []        # columns that are categories though they look like numbers
  test_path: null        # a file of shifted test rows, or else:
  split_column: null     # a column that marks them,
  test_values: [test]    # by one of these values
  missing: drop          # drop such rows, and say how many; or refuse
  separator: null        # null takes whichever of , ; | or tab is in the header
  decimal: "."           # or ","
  encoding: utf-8        # such as cp1252 or utf-16
  skip_rows: 0           # lines above the header
  loss: null             # squared (default), absolute, pinball, huber; logistic (default), hinge
  quantile: 0.5          # for pinball
  l2: null               # on standardised coefficients; null is 0, or 0.01 in classification
  balls: [mmd, wasserstein, chi2, kl]  # also pearson, cvar, tv
  radius: [0.003, 0.01, 0.03, 0.1, 0.3, 1.0]  # to choose among, with 0
  seed: [0]
  splits: 20             # per seed
  test_share: 0.2        # of the training rows, held out in each split
  folds: 3               # of the cross-validation that chooses the radius
  most_train_rows: 500   # a fit draws at most this many; up to 4000, and time grows as its cube

# Robust training on Fashion-MNIST. Needs PyTorch.
arks:
  data: null             # a folder with the four IDX files; null tries Debian's, then a download
  device: cpu            # or cuda
  network: small         # or authors
  seed: [0, 1]
  train_images: 55000    # the other 5000 are for validation
  epochs: 8
  batch_size: 128
  learning_rate: 0.01    # of AMSGrad
  schedule: triangle     # up for a fifth of the run, then down to 0; or constant
  ascent: safeguarded    # of ARKS and WRM; amsgrad is the authors'
  steps: 2               # of that ascent
  sigma: [1.0]           # ARKS's bandwidth; one model each
  gamma: [0.5]           # WRM's penalty; [] for none
  pgd_size: [0.1]        # PGD training's attack size; [] for none
  pgd_steps: 4           # with too few, the model learns to blunt just that attack
  split: test            # validation, while you choose settings
  test_images: 2500      # the first of that split
  attack_size: [0, 0.025, 0.05, 0.1, 0.2, 0.3]
  loss_bound: 5          # the certificate clips the loss here
  delta: 0.05            # and holds with probability 1 - delta
