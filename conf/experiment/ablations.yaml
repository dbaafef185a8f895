# @package _global_
# What the paper leaves open. conf/ablation/ says what each condition changes.
output_dir: multirun_outputs/ablations

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: heaven_hell,shopping,rock_sample
      +ablation: gru,gru_craux,replay,aux_only,wide,twin,no_keep_bias
      seed: range(10)
