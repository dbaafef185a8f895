# @package _global_
defaults:
  - override /env: pobax_t_maze

steps: 1_000_000
