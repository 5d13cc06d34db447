# Needs the extra `cluster`. Written for Slurm: change the three commands for another scheduler,
# and add --gpus=1 to the first if arks.device is cuda.
executor: cluster-generic
jobs: 200
local-cores: 2
retries: 2        # each retry asks for more memory and time
keep-going: true
latency-wait: 60  # a shared disk may be slow to show a new file
cluster-generic-submit-cmd: >-
  sbatch --parsable --job-name=kerneldro --cpus-per-task={threads} --mem={resources.mem_mb}
  --time={resources.runtime} --output=.snakemake/slurm-%j.log
# Without this, a job that the scheduler kills for its time or memory is awaited for ever.
cluster-generic-status-cmd: status.sh
cluster-generic-cancel-cmd: scancel
