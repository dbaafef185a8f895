defaults:
  - /schemas/representation/gru@_here_

name: gru
label: GRU
_target_: crax.representations.gru.GRU
width: 64
