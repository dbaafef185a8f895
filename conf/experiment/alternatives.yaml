# @package _global_
# One part of GRU-CRAux at a time, swapped for what other frameworks offer. conf/alternative/ defines them.
output_dir: multirun_outputs/alternatives
steps: 1_000_000
measures: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +rung: heaven_hell_8,shopping_7,rock_sample_7
      +alternative: gru_craux,lstm,lru,attention,direct,per_action,multi_step,latent,ppo
      seed: range(8000,8005)
