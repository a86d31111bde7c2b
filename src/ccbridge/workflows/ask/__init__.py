"""`ask`, and the replies given for an absent side."""
