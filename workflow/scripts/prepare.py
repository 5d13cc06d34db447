"""Read and check data from outside."""

from library import running, write_outputs

with running(snakemake) as read:
    write_outputs(read(), snakemake.output)
