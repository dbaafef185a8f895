defaults:
  - /schemas/env/pobax_battleship@_here_
  - override /aux_task@_global_.aux_task: per_action  # the suite's setting

name: pobax_battleship
_target_: crax.envs.pobax.battleship.battleship
discount: 0.99  # for learning alone: the score is the undiscounted return
