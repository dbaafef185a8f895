defaults:
  - /schemas/representation/gru@_here_

name: gru
label: GRU
_target_: crax.representations.gru.GRU
width: 64
keep_bias: 7.0  # the update gates start with biases from 0 up to this, so some units remember for long
