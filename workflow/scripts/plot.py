"""Draw one figure from its tables."""

from library import read_inputs, running, write_outputs

with running(snakemake) as draw:
    write_outputs(draw(**read_inputs(snakemake.input)), snakemake.output)
