defaults:
  - /schemas/aux_topology/mixed@_here_

name: mixed
label: Mixed
_target_: crax.topologies.Mixed
width: 64  # of the GRU that the RL loss trains. `representation` is the auxiliary encoder
keep_bias: 7.0
