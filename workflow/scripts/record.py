"""Write a target's overview, settings, versions, headline and references."""

from library import running, write_outputs

with running(snakemake) as record:
    write_outputs(record(*snakemake.input), snakemake.output)
