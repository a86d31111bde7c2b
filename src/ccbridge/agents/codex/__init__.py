"""All that ccb knows of Codex's flags, files and events."""

from collections.abc import Callable

from ccbridge.agents.codex.policy import obstacles
from ccbridge.agents.codex.settings import codex_home, load_config, private_paths, provider_variables, restrictions
from ccbridge.agents.contract import Adapter, Agent, Connection, InstructionFiles


def _connect(connection: Connection) -> Agent:
    from ccbridge.agents.codex.agent import Codex

    return Codex(connection)


def _instruction_files(read: Callable[[str], str]) -> InstructionFiles:
    from ccbridge.agents.codex.instructions import instruction_files

    return instruction_files(read)


ADAPTER = Adapter(
    connect=_connect,
    home=codex_home,
    private_paths=private_paths,
    key_variables=lambda: provider_variables(load_config()),
    restrictions=lambda checkout: restrictions(),
    instruction_files=_instruction_files,
    obstacles=obstacles,
    has_own_shell=True,
    denies_quotes=False,
)
