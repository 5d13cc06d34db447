from kerneldro.experiments.jobs import call_step, logged
from kerneldro.experiments.plotting import save, styled

with logged(snakemake.log[0]), styled():
    save(call_step(snakemake.params.step, snakemake.input), snakemake.output)
