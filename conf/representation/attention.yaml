defaults:
  - /schemas/representation/attention@_here_

name: attention
label: Attention
_target_: crax.representations.attention.Attention
width: 64
memory: 24  # how many of the latest (action, observation) pairs it attends to
heads: 4
head_width: 16
