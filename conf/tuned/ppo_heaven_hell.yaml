# @package _global_
defaults:
  - a2c_heaven_hell
