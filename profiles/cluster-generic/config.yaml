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
# It is no file, because Snakemake would not quote that file's path.
cluster-generic-status-cmd: |-
  sh -c '
  # Prints success/failed/running. Snakemake tries this text as a path, so it needs an early slash.
  id=${1%%;*}
  state=$(squeue --noheader --states=all --format=%T --jobs="$id" 2>&1)
  case $state in
    # The queue forgets a job some minutes after it ends.
    "" | *"Invalid job id"*) state=$(sacct --noheader --allocations --parsable2 --format=State --jobs="$id") ;;
  esac
  case $state in
    COMPLETED) echo success ;;
    "" | BOOT_FAIL | CANCELLED* | DEADLINE | FAILED | NODE_FAIL | OUT_OF_MEMORY | PREEMPTED | TIMEOUT) echo failed ;;
    *) echo running ;;
  esac
  ' status
cluster-generic-cancel-cmd: scancel
