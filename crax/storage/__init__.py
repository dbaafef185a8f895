"""What a run is, how it is stored, and how it is read back. Needs neither torch nor Hydra."""
