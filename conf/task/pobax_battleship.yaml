# @package _global_
defaults:
  - override /env: pobax_battleship

steps: 10_000_000
