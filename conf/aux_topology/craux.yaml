defaults:
  - /schemas/aux_topology/craux@_here_

name: craux
label: CRAux
_target_: crax.topologies.CRAux
