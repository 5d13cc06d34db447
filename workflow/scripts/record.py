from kerneldro.experiments.jobs import logged, write_yaml
from kerneldro.experiments.provenance import package_versions

with logged(snakemake.log[0]):
    write_yaml(snakemake.params.settings, snakemake.output.config)
    write_yaml(package_versions(), snakemake.output.versions)
