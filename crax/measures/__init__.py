"""How far φ(h) behaves like the belief, measured against a finite POMDP's own model."""
