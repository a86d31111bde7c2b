"""Git, snapshots, worktrees and changes. Only `apply` writes into the checkout."""
