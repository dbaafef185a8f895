# The config of crax-tune: that of crax, and a search.
defaults:
  - config
  - schemas/tune@_here_
  - search: default
  - optional search/by_env@search: ${search}_${env}
  - _self_

measures: false

hydra:
  mode: MULTIRUN
  sweeper:
    _target_: hydra_plugins.crax_sweeper.Tuner
