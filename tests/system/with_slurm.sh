#!/bin/bash
# Usage: with_slurm.sh FOLDER CONTROLLER_PORT NODE_PORT COMMAND...
# Runs COMMAND beside a one-node Slurm on loopback, and cancels the first job to force a retry.
# Call it in private mount and process namespaces: the system's files stay untouched, and the
# daemons cannot outlive it.
set -eu
folder=$1 controller_port=$2 node_port=$3
shift 3
mkdir -p "$folder"/{etc,state,spool}
cat > "$folder/etc/slurm.conf" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
SlurmUser=root
AuthInfo=socket=/run/munge.socket
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.log
JobCompType=jobcomp/filetxt
JobCompLoc=$folder/jobs.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
# No cgroup is used, but under version 2 slurmd would still ask for the D-Bus that is hidden below.
echo CgroupPlugin=cgroup/v1 > "$folder/etc/cgroup.conf"
# Slurm's plugin drops SLURM_CONF inside jobs, so the file must be at its default place.
mount --bind "$folder/etc" /etc/slurm
mount -t tmpfs -o mode=755 tmpfs /run
(umask 077 && head -c 128 /dev/urandom > /run/munge.key)
munged --force --key-file=/run/munge.key --socket=/run/munge.socket --pid-file=/run/munge.pid \
  --log-file=/run/munge.log --seed-file=/run/munge.seed
slurmctld
slurmd -N localhost
timeout 60 sh -c 'until sinfo --noheader | grep -q idle; do sleep 0.2; done'
(
  until first=$(squeue --noheader --format=%i | head -n 1) && [ -n "$first" ]; do sleep 0.1; done
  scancel "$first"
) &
"$@"
