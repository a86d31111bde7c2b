"""All that ccb knows of Codex's flags, files and events."""

from ccbridge.agents.codex.settings import codex_home, load_config, private_paths, provider_variables, restrictions
from ccbridge.agents.contract import Adapter, Agent, Connection


def _connect(connection: Connection) -> Agent:
    from ccbridge.agents.codex.agent import Codex

    return Codex(connection)


ADAPTER = Adapter(
    connect=_connect,
    home=codex_home,
    private_paths=private_paths,
    key_variables=lambda: provider_variables(load_config()),
    restrictions=lambda checkout: restrictions(),
    has_own_shell=True,
    denies_quotes=False,
)
