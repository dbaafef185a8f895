defaults:
  - /schemas/learner/ppo@_here_
  - shared/actor_critic@_here_

name: ppo
label: PPO
_target_: crax.learners.ppo.PPO
epochs: 3  # gradient steps on each window
clip: 0.2  # how far from 1 the ratio of new to old probabilities is rewarded for going
