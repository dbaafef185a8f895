defaults:
  - /schemas/optimizer/soap@_here_
  - shared/rates@_here_

name: soap
_target_: crax.training.soap.SOAP
beta1: 0.7
beta2: 0.999
basis_steps: 40  # gradient steps between two renewals of each matrix's basis
