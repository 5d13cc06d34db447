# Every setting, at its default. A list may be one value; its order and repeats do not matter.

outdir: .                # holds results/ and figures/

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
