# @package _global_
# What the paper leaves open. conf/ablation/ says what each condition changes.
output_dir: multirun_outputs/ablations
steps: 1_000_000
measures: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +rung: heaven_hell_8,shopping_7,rock_sample_7
      +ablation: gru,gru_craux,replay,aux_only,wide,twin,no_keep_bias
      seed: range(8000,8005)
