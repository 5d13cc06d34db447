"""Make final tables from other tables."""

from library import read_inputs, running, write_outputs

with running(snakemake) as summarise:
    write_outputs(summarise(**read_inputs(snakemake.input)), snakemake.output)
