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
  split: random          # of a study with data(): or groups, or forward in time
  horizon: 20            # the rows that each forward trial is tested on

# Every method on every bundled problem.
suite:
  balls: {}              # yours too, as in a study: {mine: {ball: mine.py:Hellinger}}
  methods: {}            # {shrunk: {method: mine.py:shrunk, radius: [0.1, 0.5]}}
  problems: [quadratic, newsvendor, portfolio, logistic, contextual, lot_sizing, service_level]
  seed: [0]
  trials: 300            # per seed; the last two problems are slow, and get 12% of them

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
  task: null             # regression, or classification
  features: null         # a list of columns; null takes all the others
  categorical: []        # columns that are categories though they look like numbers
  test_path: null        # a file of shifted test rows, or else:
  split_column: null     # a column that marks them,
  test_values: [test]    # by one of these values
  group_column: null     # report the loss in each of its groups, and the worst
  missing: drop          # drop such rows, and say how many; or refuse
  separator: null        # null takes whichever of , ; | or tab is in the header
  decimal: null          # "." or ","; null takes the one that the numbers show
  encoding: utf-8        # such as cp1252 or utf-16
  skip_rows: 0           # lines to ignore; a title above the header needs none
  loss: null             # squared (default), absolute, pinball, huber; logistic (default), hinge
  quantile: 0.5          # for pinball
  delta: 1.0             # for huber, in standard deviations of the target
  l2: null               # on standardised coefficients; null is 0, or 0.01 in classification
  balls: [mmd, wasserstein, chi2, kl]  # also pearson, cvar, tv; and group, of group_column
  methods: {}            # yours, as in a study: {forest: {method: mine.py:forest}}
  radius: [0.003, 0.01, 0.03, 0.1, 0.3, 1.0]  # to choose among, with 0
  choose_by: mean        # or the loss of the worst_tenth of rows, or of the worst_group
  kernel: gaussian       # for mmd; or laplace, matern
  bandwidth: median      # or a number, on standardised columns
  domain: null           # box: mmd takes every distribution on a box around the data; slow past 5 columns
  order: null            # of wasserstein; null is 2 for the squared loss, and otherwise 1
  seed: [0]
  split: random          # groups leaves out each of group_column's; forward keeps the file's order
  splits: null           # per seed; null is 20, 10 above 500 rows, and 5 above 2000
  test_share: 0.2        # of the training rows, held out in each split
  folds: 3               # of the cross-validation that chooses the radius
  most_train_rows: 1000  # for mmd, and the squared loss with wasserstein of order 1; others use all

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
  lipschitz_sigma: [1.0] # ARKS on a Lipschitz network, whose certificate is proved; [] for none
  lipschitz_learning_rate: 0.01
  split: test            # validation, while you choose settings
  test_images: 2500      # the first of that split
  attack_size: [0, 0.025, 0.05, 0.1, 0.2, 0.3]
  l2_size: [0.1, 0.25, 0.5, 1.0]  # of the Euclidean attacks on the two ARKS models
  loss_bound: 5          # the certificate clips the loss here
  delta: 0.05            # and holds with probability 1 - delta
