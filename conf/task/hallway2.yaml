# @package _global_
defaults:
  - override /env: pomdp_file

env:
  path: ${oc.env:POMDP_FILES}/hallway2.pomdp
