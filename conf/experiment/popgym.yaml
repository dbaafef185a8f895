# @package _global_
# Twelve tasks of POPGym, in a fifth of its 15M steps.
defaults:
  - override /env: gymnasium

output_dir: multirun_outputs/popgym
steps: 3_000_000
measures: false
# The suite's setting. The window outlasts the longest delay that a task asks for, which is 64 steps.
window: 128
lanes: 2
env:
  joint_actions: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +entry: lru_per_action,gru_craux,gru
      env.id: "popgym-RepeatFirstEasy-v0,popgym-RepeatPreviousEasy-v0,popgym-RepeatPreviousMedium-v0,\
        popgym-RepeatPreviousHard-v0,popgym-PositionOnlyCartPoleEasy-v0,popgym-NoisyPositionOnlyCartPoleEasy-v0,\
        popgym-PositionOnlyPendulumEasy-v0,popgym-MineSweeperEasy-v0,popgym-MultiarmedBanditEasy-v0,\
        popgym-HigherLowerEasy-v0,popgym-CountRecallEasy-v0,popgym-AutoencodeEasy-v0"
      seed: range(8000,8003)
