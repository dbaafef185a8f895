defaults:
  - /schemas/critic/history@_here_

name: history
_target_: crax.learners.critic.Critic
