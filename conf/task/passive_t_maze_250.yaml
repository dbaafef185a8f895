# @package _global_
defaults:
  - override /env: passive_t_maze

steps: 4_000_000
env:
  size: 250
