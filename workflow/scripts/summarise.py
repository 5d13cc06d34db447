from kerneldro.experiments.jobs import call_step, logged, write_tables

with logged(snakemake.log[0]):
    write_tables(call_step(snakemake.params.step, snakemake.input), snakemake.output)
