"""One renderer for each format that leaves the terminal. Each escapes for its own medium."""
