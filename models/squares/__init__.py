"""`model=squares`: 64 square tokens seen from the mover's side."""
