#!/usr/bin/env bash
# A sweep on a Ray cluster inside one SLURM job. With nas on the PATH of every node:
#
#   sbatch examples/sweep.sbatch examples/tau-sweep.yaml --gpus-per-trial 0.25
#
# Ray listens on the nodes' own network, with a token that only this job knows. If the job runs out of time,
# submit it again and the sweep resumes.
#SBATCH --job-name=nas
#SBATCH --nodes=8
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=1
#SBATCH --mem=32G
#SBATCH --time=12:00:00
set -euo pipefail

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
RAY_ADDRESS=$(hostname --ip-address | cut -d ' ' -f 1):$((20000 + SLURM_JOB_ID % 10000))
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN RAY_ADDRESS RAY_USAGE_STATS_ENABLED=0
node=(ray start --block --num-cpus="$SLURM_CPUS_PER_TASK")

# This script runs on the job's first node, which becomes the head. SLURM ends Ray when the script ends.
"${node[@]}" --head --include-dashboard=false --node-ip-address="${RAY_ADDRESS%:*}" --port="${RAY_ADDRESS##*:}" &
timeout 300 bash -c 'until ray status &> /dev/null; do sleep 2; done'
if ((others = SLURM_JOB_NUM_NODES - 1)); then
    srun --nodes="$others" --ntasks="$others" --exclude="$SLURMD_NODENAME" "${node[@]}" --address="$RAY_ADDRESS" &
fi

nas sweep "$@"
