defaults:
  - /schemas/aux_task/direct@_here_

name: direct
label: Direct
_target_: crax.aux_tasks.direct.Direct
width: 64  # of the hidden layer
