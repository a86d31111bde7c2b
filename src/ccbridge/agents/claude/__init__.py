"""All that ccb knows of Claude Code's flags, files and events."""

from ccbridge.agents.claude.settings import claude_home, private_paths, restrictions
from ccbridge.agents.contract import Adapter, Agent, Connection


def _connect(connection: Connection) -> Agent:
    from ccbridge.agents.claude.agent import Claude

    return Claude(connection)


ADAPTER = Adapter(
    connect=_connect,
    home=claude_home,
    private_paths=private_paths,
    key_variables=lambda: ["ANTHROPIC_CUSTOM_HEADERS"],
    restrictions=restrictions,
    has_own_shell=False,
    denies_quotes=True,
    plans_folder=lambda: claude_home() / "plans",
)
