# @package _global_
defaults:
  - override /env: pobax_rock_sample

steps: 10_000_000
env:
  size: 15
  rocks: 15
