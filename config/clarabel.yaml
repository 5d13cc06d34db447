# The paper's own route, the dual program in a conic solver. Its plateau is the solver's
# round-off floor where the default run has exact zeros.
outdir: runs/clarabel

figure2:
  B: [1, 100]
  n: [10, 20, 50]
  trials: 25
  solver: clarabel
