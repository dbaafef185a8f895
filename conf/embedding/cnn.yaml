defaults:
  - /schemas/embedding/cnn@_here_

name: cnn
_target_: crax.embeddings.cnn.CNN
channels: 16  # of its first layer. The other two have twice as many
width: 32  # of what it makes of a picture
