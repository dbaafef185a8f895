defaults:
  - schema
  - _self_
  - embedding: cnn
  - representation: gru
  - aux_topology: none
  - aux_task: vae
  - learner: a2c
  - critic: history
  - optimizer: adam
  - env: heaven_hell  # last, so that it can bring its own choice of the others
  - override hydra/sweeper: batched_seeds
  - override hydra/hydra_logging: disabled
  - override hydra/job_logging: none  # `disabled` would silence a launcher in its own logs

tuned:  # +tuned=paper puts a table of tuned values here
  method: null  # its row, which +method chooses

seed: 0  # an integer or a list; a sweep over it becomes one job
steps: 2_000_000  # environment steps for each seed
lanes: 8  # copies of the environment for each seed
window: 32  # steps in each lane for one update; exact gradients go back no further

replay:  # of the auxiliary task
  updates: 0  # extra updates after each window; 0 turns replay off
  capacity: 16_384  # the latest steps kept for each seed
  segments: 4  # in one update
  length: 100  # steps in a segment, which begins with an episode

# These change no number, so changing them never makes a new run.
output_dir: multirun_outputs/default
accept_code: null  # the name of other code, or a release, whose stored runs are to count as this code's
device: auto  # cpu or cuda; auto is the CPU
fast_paths: true  # false trains with the plain torch definitions, in place of kernels and call replay
workers: null  # processes for each job; null is one for each usable core
env_workers: 1  # processes among which each worker shares the lanes of a slow Gymnasium environment
seeds_per_job: null  # splits a sweep's seeds into jobs of this size; null keeps them together
checkpoint_seconds: 60
measures: true  # of how far φ behaves like the belief, on a finite POMDP
wandb:
  mode: auto  # auto (online with a key, else offline), online, offline or disabled
  project: crax
  entity: null

hydra:
  output_subdir: null  # each run stores its own resolved config
  run:
    dir: .
  sweep:
    dir: ${output_dir}
    subdir: .
