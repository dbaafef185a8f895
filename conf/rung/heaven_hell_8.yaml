# @package _global_
defaults:
  - override /env: heaven_hell

env:
  size: 8
