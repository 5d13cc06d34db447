#!/bin/sh
# Tell Snakemake how the Slurm job $1 is doing.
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
