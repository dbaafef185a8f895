defaults:
  - /schemas/representation/lstm@_here_

name: lstm
label: LSTM
_target_: crax.representations.lstm.LSTM
width: 64
keep_bias: 7.0  # the forget gates start with biases from 0 up to this
