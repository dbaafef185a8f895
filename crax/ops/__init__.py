"""Tensor primitives over a population: axis 0 of every tensor is the seed.

Each has a short torch definition, which runs on CUDA and is the oracle in tests, and a Numba kernel
for the CPU. A kernel works through one seed at a time, so its weights stay in cache and a seed's bits
do not depend on its neighbours.
"""
