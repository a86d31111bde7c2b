"""The hosts' hooks: a plan is reviewed before the user sees it, and a turn's changes after it has ended."""
