"""Setup and checks that a project seems to use. They are only proposed: ccb runs nothing that the user did not name."""

from dataclasses import dataclass, field
from pathlib import Path

import tomlkit

from ccbridge.checks.proposals.choosing import choose_checks, left_out, setup_for
from ccbridge.config import SETTINGS_FILE, Settings
from ccbridge.core.errors import UsageError
from ccbridge.core.text import one_line, some

_LINE_WIDTH = 100


@dataclass(frozen=True)
class Proposal:
    setup: list[str]
    checks: list[str]
    sources: list[str]  # the files that the checks come from
    left_out: list[str] = field(default_factory=list)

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

    @property
    def shown(self) -> str:
        """The same, and as a comment what they do not cover."""
        omitted = f"\n# Left out, since they may rewrite files or fail here: {one_line(some(self.left_out), 400)}"
        return self.toml + (omitted if self.left_out else "")


def propose(root: Path, settings: Settings | None = None) -> Proposal:
    """Proposes no setup if the settings have one, even an empty one."""
    root = root.resolve()
    checks = choose_checks(root)
    setup = [] if settings and "setup" in settings.model_fields_set else setup_for(root, checks)
    return Proposal(
        setup=list(dict.fromkeys(command.written(root) for command in setup)),
        checks=[check.command.written(root) for check in checks],
        sources=list(dict.fromkeys(check.source.relative_to(root).as_posix() for check in checks)),
        left_out=list(dict.fromkeys(command.written(root) for command in left_out(root, checks))),
    )


class NoChecks(UsageError):
    def __init__(self, proposal: Proposal, *, to_agent: bool = False) -> None:
        self.proposal = proposal
        lines = f"these lines, from {proposal.origin}, as {SETTINGS_FILE} or at its top:\n{proposal.shown}"
        if to_agent and proposal.checks:
            advice = f"Ask the user whether to save {lines}"
        elif to_agent:
            advice = f'Ask the user which commands to save in {SETTINGS_FILE}, as checks = ["COMMAND"].'
        elif proposal.checks:
            advice = f'Add --check "COMMAND" or --no-checks, or save {lines}'
        else:
            advice = 'Add --check "COMMAND", or --no-checks to rely on the review.'
        super().__init__(f"Work is accepted only when checks pass, and none is set. {advice}")
