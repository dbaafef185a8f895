# @package _global_
defaults:
  - override /env: rock_sample

env:
  size: 7
  rocks: 8
  version: 0
