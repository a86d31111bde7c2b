"""`relay --steps`: a plan as many relays, each a child run, and one last review."""
