# @package _global_
defaults:
  - override /env: rock_sample

env:
  size: 5
