"""The MCP server: one implementation for both sides. stdout belongs to the protocol."""
