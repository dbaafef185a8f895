defaults:
  - /schemas/aux_topology/twin@_here_

name: twin
label: Twin
_target_: crax.topologies.Twin
