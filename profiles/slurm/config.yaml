# Needs the extra `cluster`. Add your site's account and partition, here or on the command line:
#   --default-resources slurm_account=NAME slurm_partition=NAME
executor: slurm
jobs: 200
local-cores: 2
retries: 2                    # each retry asks for more memory and time
keep-going: true
latency-wait: 60              # a shared disk may be slow to show a new file
# squeue misses hidden partitions and jobs that have left it, so it serves only without accounting.
__use_yte__: true
__definitions__: [import subprocess]
slurm-status-command: ?"squeue" if subprocess.getstatusoutput("sacct --noheader --jobs=1")[0] else "sacct"
