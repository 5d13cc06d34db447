# Snakemake reads this on every run.
rerun-incomplete: true  # a killed job is simply redone
scheduler: greedy       # the jobs are independent, so the ILP scheduler only adds delay
