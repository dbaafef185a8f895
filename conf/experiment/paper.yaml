# @package _global_
# The paper's figure: its seven methods on its three domains.
defaults:
  - /tuned: paper

output_dir: multirun_outputs/paper

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: heaven_hell,shopping,rock_sample
      +method: true_belief,react_1,react_2,react_4,gru,gru_raux,gru_craux
      seed: range(5000,5040)
