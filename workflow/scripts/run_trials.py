from kerneldro.experiments.jobs import call_step, logged, write_tables

with logged(snakemake.log[0]):
    trials = call_step(snakemake.params.step, snakemake.input, threads=snakemake.threads)
    write_tables(trials, snakemake.output)
