"""`fix`: a review and a relay, joined."""
