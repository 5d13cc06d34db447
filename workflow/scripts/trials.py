"""Run one job's trials, or train or attack one model."""

from library import read_inputs, running, write_outputs

with running(snakemake) as run:
    write_outputs(run(**read_inputs(snakemake.input)), snakemake.output)
