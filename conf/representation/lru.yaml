defaults:
  - /schemas/representation/lru@_here_

name: lru
label: LRU
_target_: crax.representations.lru.LRU
width: 64  # of φ, and the number of complex units
min_radius: 0.5  # the eigenvalues start between these two radii
max_radius: 0.999
max_phase: 0.3  # and turn by at most this many radians in a step
layer_norm: true  # before the tanh
input_gate: true  # lets an action decide how the observation after it is stored
