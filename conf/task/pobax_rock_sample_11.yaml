# @package _global_
defaults:
  - override /env: pobax_rock_sample

steps: 5_000_000
