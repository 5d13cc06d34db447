"""Run one step of a target."""

from library import run

run(snakemake)
