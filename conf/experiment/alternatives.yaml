# @package _global_
# One part of GRU-CRAux at a time, swapped for what other frameworks offer. conf/alternative/ defines them.
output_dir: multirun_outputs/alternatives

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: heaven_hell,shopping,rock_sample
      +alternative: gru_craux,lstm,lru,attention,direct,latent,ppo
      seed: range(10)
