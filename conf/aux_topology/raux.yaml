defaults:
  - /schemas/aux_topology/raux@_here_

name: raux
label: RAux
_target_: crax.topologies.RAux
weight: 2.0  # of the auxiliary loss beside the RL loss
