"""What is logged of every episode. Apart from `curves`, so that reading results needs no torch."""

EPISODE_METRICS = ("return", "discounted_return", "episode_length")
