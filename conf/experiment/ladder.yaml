# @package _global_
# The default settings on the paper's domains at growing sizes. conf/rung/ defines each problem.
output_dir: multirun_outputs/ladder
measures: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +method: gru_craux,gru,gru_raux,true_belief
      +rung: heaven_hell_3,heaven_hell_5,heaven_hell_8,heaven_hell_12,shopping_5,shopping_7,shopping_10,rock_sample_5,rock_sample_7
      seed: range(8000,8010)
