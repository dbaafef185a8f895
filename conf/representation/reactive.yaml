defaults:
  - /schemas/representation/reactive@_here_

name: reactive
label: React-${.memory}
_target_: crax.representations.reactive.Reactive
memory: 1  # how many of the latest (action, observation) pairs it sees
