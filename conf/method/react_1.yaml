# @package _global_
defaults:
  - override /representation: reactive
  - override /aux_topology: none

representation:
  memory: 1
tuned:
  method: react_1
