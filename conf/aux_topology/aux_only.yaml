defaults:
  - /schemas/aux_topology/aux_only@_here_

name: aux_only
label: AuxOnly
_target_: crax.topologies.AuxOnly
