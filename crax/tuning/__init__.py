"""An equal search of settings for every method: trials, rounds that drop the weaker, and one rule."""
