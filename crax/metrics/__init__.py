"""What is logged during training: its names, and the curves."""
