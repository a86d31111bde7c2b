"""The commands. They parse arguments and print results, and decide nothing."""
