# The paper's own route and solver, at its full size. Needs `pip install mosek` and a licence.
outdir: runs/mosek

figure2:
  solver: mosek
