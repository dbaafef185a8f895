"""Problems written as plain functions for one episode, which Numba compiles for all lanes and seeds."""
