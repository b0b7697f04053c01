#!/bin/bash
# Train on 2 nodes of 4 GPUs, one rank a GPU, for as many time slots as it takes:
#
#     sbatch examples/train.slurm my_model.yaml --set column.nbatch=256
#
#SBATCH --job-name=petapy
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@300
#SBATCH --requeue
#SBATCH --open-mode=append

# Five minutes before the time is up, Slurm sends the ranks SIGTERM. They write a checkpoint and exit with 143.
# The hourly checkpoints are for a node that dies without warning.
srun petapy run "$@" --resume \
    --set column.checkpointWrite=true \
    --set column.checkpointWriteDir="checkpoints/$SLURM_JOB_ID" \
    --set column.checkpointWriteTriggerMode=clock \
    --set column.checkpointWriteClockInterval=1 \
    --set column.checkpointWriteClockUnit=hours \
    --set column.deleteOlderCheckpoints=true \
    --set column.numCheckpointsKept=2
status=$?

if [ "$status" -eq 143 ]; then
    exec scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
