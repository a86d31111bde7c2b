"""All that ccb knows of Claude Code's flags, files and events."""

from collections.abc import Callable

from ccbridge.agents.claude.policy import obstacles
from ccbridge.agents.claude.settings import claude_home, private_paths, restrictions
from ccbridge.agents.contract import Adapter, Agent, Connection, InstructionFiles


def _connect(connection: Connection) -> Agent:
    from ccbridge.agents.claude.agent import Claude

    return Claude(connection)


def _instruction_files(read: Callable[[str], str]) -> InstructionFiles:
    from ccbridge.agents.claude.instructions import instruction_files

    return instruction_files(read)


ADAPTER = Adapter(
    connect=_connect,
    home=claude_home,
    private_paths=private_paths,
    key_variables=lambda: ["ANTHROPIC_CUSTOM_HEADERS"],
    restrictions=restrictions,
    instruction_files=_instruction_files,
    obstacles=lambda: obstacles(claude_home()),
    has_own_shell=False,
    denies_quotes=True,
    plans_folder=lambda: claude_home() / "plans",
)
