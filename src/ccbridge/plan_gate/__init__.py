"""Claude's plans, reviewed before the user sees them."""
