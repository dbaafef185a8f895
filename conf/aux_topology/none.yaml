defaults:
  - /schemas/aux_topology/none@_here_

name: none
label: ""
_target_: crax.topologies.Topology
