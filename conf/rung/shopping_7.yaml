# @package _global_
defaults:
  - override /env: shopping

env:
  size: 7
