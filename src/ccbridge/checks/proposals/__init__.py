"""Setup and checks that a project seems to use. They are only proposed: ccb runs nothing that the user did not name."""

from dataclasses import dataclass
from pathlib import Path

import tomlkit

from ccbridge.checks.proposals.choosing import choose_checks, setup_for
from ccbridge.config import SETTINGS_FILE, Settings
from ccbridge.core.errors import UsageError
from ccbridge.core.text import one_line

_LINE_WIDTH = 100


@dataclass(frozen=True)
class Proposal:
    setup: list[str]
    checks: list[str]
    sources: list[str]  # the files that the checks come from

    @property
    def origin(self) -> str:
        return one_line(", ".join(self.sources))

    @property
    def toml(self) -> str:
        """The lines for `ccb.toml`."""
        lines = []
        for key, commands in (("setup", self.setup), ("checks", self.checks)):
            array = tomlkit.item(commands)
            if commands:
                lines.append(f"{key} = {array.multiline(len(array.as_string()) > _LINE_WIDTH).as_string()}")
        return "\n".join(lines)


def propose(root: Path, settings: Settings | None = None) -> Proposal:
    """Proposes no setup if the settings have one, even an empty one."""
    root = root.resolve()
    checks = choose_checks(root)
    setup = [] if settings and "setup" in settings.model_fields_set else setup_for(root, checks)
    return Proposal(
        setup=list(dict.fromkeys(command.written(root) for command in setup)),
        checks=[check.command.written(root) for check in checks],
        sources=list(dict.fromkeys(check.source.relative_to(root).as_posix() for check in checks)),
    )


class NoChecks(UsageError):
    def __init__(self, proposal: Proposal, *, to_agent: bool = False) -> None:
        self.proposal = proposal
        lines = f"these lines, from {proposal.origin}, at the top of {SETTINGS_FILE}:\n{proposal.toml}"
        if to_agent and proposal.checks:
            advice = f"Ask the user whether to save {lines}"
        elif to_agent:
            advice = 'Ask the user which commands to save there, as checks = ["COMMAND"].'
        elif proposal.checks:
            advice = f'Add --check "COMMAND" or --no-checks, or save {lines}'
        else:
            advice = 'Add --check "COMMAND", or --no-checks to rely on the review.'
        super().__init__(f"Work is accepted only when checks pass, and {SETTINGS_FILE} names none. {advice}")
