"""The live bridge: a durable mailbox between two open conversations, and the ways to wake them."""
