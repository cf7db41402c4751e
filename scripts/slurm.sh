#!/usr/bin/env bash
# Trains on SLURM, saving and requeueing before the time limit. Adapt the resources below.
#
#   sbatch scripts/slurm.sh DATA --out RUN --config base
#
#SBATCH --job-name=h5nmt
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail

# srun starts one task for each GPU and hands each the signal itself. torchrun would stand between,
# kill its workers 30 s after a signal, and hide their exit status.
MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export MASTER_ADDR MASTER_PORT=${MASTER_PORT:-$((20000 + SLURM_JOB_ID % 10000))}
# Some versions of SLURM do not pass --cpus-per-task on to srun by themselves.
srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" --kill-on-bad-exit=0 --wait=120 bash -c '
    export RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID WORLD_SIZE=$SLURM_NTASKS
    exec h5nmt train "$@"' rank "$@"
status=$?

# SIGUSR1 means that time is nearly up. After a pre-emption SLURM requeues by itself, and after
# `scancel` nobody should.
if [ "$status" -eq $((128 + $(kill -l USR1))) ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
