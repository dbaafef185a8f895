"""What a run is, what it is called, and how it is stored. Needs neither torch nor Hydra."""
