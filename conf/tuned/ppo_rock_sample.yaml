# @package _global_
defaults:
  - a2c_rock_sample
