defaults:
  - /schemas/representation/belief@_here_

name: belief
label: TrueBelief
_target_: crax.representations.belief.Belief
