"""Tasks of the pobax benchmark (taodav/pobax), as simulators. Actions are numbered as it has them."""
