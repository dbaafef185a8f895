"""The training loop, and what it is made of besides the method."""
