defaults:
  - /schemas/learner/a2c@_here_
  - shared/actor_critic@_here_

name: a2c
_target_: crax.learners.a2c.A2C
