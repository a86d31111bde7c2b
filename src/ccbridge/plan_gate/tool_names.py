"""What the hooks know of ccb's MCP tools."""

STARTING_TOOLS = ("ask", "review", "plan", "relay", "codify", "debate", "fix", "rebut")
# None of these writes the checkout, runs code or dismisses a finding without asking the user itself.
APPROVED_TOOLS = (
    "ask", "review", "plan", "debate", "rebut", "show_run", "wait_for_run", "answer_run", "cancel_run",
    "stop_plan_reviews", "reply", "check_messages", "wait_for_messages", "read_attachment", "get_history", "set_mode",
    "health_check", "reset_session",
)  # fmt: skip
