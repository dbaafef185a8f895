# @package _global_
# GRU-CRAux, with one replayed auxiliary update after each window.
defaults:
  - /method: gru_craux

aux_topology:
  label: CRAux-Replay
replay:
  updates: 1
