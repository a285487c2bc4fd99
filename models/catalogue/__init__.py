"""What the learner makes of the catalogue: rows, products and their variants, types, families and fees."""
