defaults:
  - /schemas/critic/history_state@_here_

name: history_state
label: StateCritic
_target_: crax.learners.critic.HistoryStateCritic
