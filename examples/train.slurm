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

# In a job array, SLURM_JOB_ID of the last task is that of the whole array, so a task goes by both numbers.
job=$SLURM_JOB_ID
if [ -n "$SLURM_ARRAY_TASK_ID" ]; then
    job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
fi

# Each job has its own folder, unless the arguments name one: --resume continues whatever run is there.
# Five minutes before the time is up, Slurm sends the ranks SIGTERM. They write a checkpoint and exit with 143.
# The hourly checkpoints are for a node that dies without warning.
srun petapy run -o "output/$job" --resume \
    --set column.checkpointWrite=true \
    --set column.checkpointWriteDir="checkpoints/$job" \
    --set column.checkpointWriteTriggerMode=clock \
    --set column.checkpointWriteClockInterval=1 \
    --set column.checkpointWriteClockUnit=hours \
    --set column.deleteOlderCheckpoints=true \
    --set column.numCheckpointsKept=2 \
    "$@"
status=$?

if [ "$status" -eq 143 ]; then
    exec scontrol requeue "$job"
fi
exit "$status"
