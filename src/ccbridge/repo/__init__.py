"""Git, snapshots, worktrees, changes and checks. Only `apply` writes into the checkout."""
