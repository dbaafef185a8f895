# @package _global_
# `crax +cluster=slurm ...` submits a sweep to Slurm. docs/sweeps.md says how to use a copy of this file.
defaults:
  - override /hydra/launcher: submitit_slurm

seeds_per_job: 40  # shared among the job's cores

hydra:
  mode: MULTIRUN
  launcher:
    name: crax
    partition: null
    account: null
    cpus_per_task: 4
    mem_gb: 8
    gpus_per_node: null  # with 1, device becomes cuda: a job trains all its seeds there, with 2 cores at most
    timeout_min: 120
    max_num_timeout: 20  # how often a job that runs out of time is requeued
    signal_delay_s: 120  # its time to save
    array_parallelism: 64  # jobs at once
    additional_parameters:
      requeue: true  # after pre-emption or a node's failure
    setup:  # shell lines to run first, such as `module load cuda`
      - export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
