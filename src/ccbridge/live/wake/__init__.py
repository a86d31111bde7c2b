"""The ways to wake an idle agent."""
