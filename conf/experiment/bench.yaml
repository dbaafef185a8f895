# @package _global_
# The work that experiments/bench.py times, which is also its JAX baseline's.
seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39]
steps: 102_400
lanes: 8
window: 32
replay:
  updates: 0
learner:
  width: 64
aux_task:
  width: 64
measures: false
output_dir: multirun_outputs/bench
wandb:
  mode: disabled
