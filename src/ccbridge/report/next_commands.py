"""What to type next, for each way that a run can stand."""

from ccbridge.core.ledger import worst_first
from ccbridge.core.outcomes import Outcome
from ccbridge.runs.state import State
from ccbridge.system.platform import join_command


def next_commands(state: State, status: str | None = None) -> list[str]:
    if status == "running":
        return [f"ccb show {state.run} --follow"]
    diff = [f"ccb diff {state.run}"] if state.files else []
    if state.applied:
        return diff  # `git diff` lacks new files, and fails in a plain folder
    resume = f"ccb resume {state.run}"
    match state.outcome:
        case Outcome.ACCEPTED if state.workflow == "plan":
            return [f'ccb relay --plan {state.run} --check "COMMAND"']
        case Outcome.ACCEPTED:
            return [*diff, f"ccb apply {state.run}"] if diff else [f"ccb show {state.run} --html report.html"]
        case Outcome.EMPTY:
            return ["ccb review --commit HEAD"] if state.key.startswith("branch ") else []
        case Outcome.AGREED:
            return [f"ccb show {state.run} --html debate.html"]
        case Outcome.ANSWERED:
            return ['ccb ask --continue "QUESTION"'] if state.workflow == "ask" else []
        case Outcome.REVISE:
            serious = [entry.id for entry in worst_first(state.findings) if entry.blocks][:1]
            dismiss = [f'ccb dismiss {each} --run {state.run} --reason "WHY"' for each in serious]
            return [f"{state.again}   # once it is fixed", *dismiss]
        case Outcome.BLOCKED if any(each.source for each in state.skipped) and state.compared:
            return [f"{state.again}   # once you have dealt with what was not reviewed"]
        # These have one verdict, which a resume would only replay.
        case Outcome.BLOCKED if state.workflow == "review":
            return [f'{state.again} --context "YOUR ANSWER"']
        case Outcome.BLOCKED if state.workflow in ("ask", "reply"):
            return ['ccb ask "QUESTION" --context "YOUR ANSWER"']
        case Outcome.BLOCKED if state.needs_allowing:
            return [*diff, f"{resume} {join_command([w for path in state.needs_allowing for w in ('--allow', path)])}"]
        case Outcome.BLOCKED | Outcome.STALLED:
            return [*diff, f'{resume} --note "YOUR ANSWER"']
        case Outcome.EXHAUSTED:
            return [*diff, f"{resume} {state.limit_flag or f'--rounds {state.rounds + 1}'}"]
        case Outcome.PAUSED if state.resets_at:
            return [*diff, f"{resume} --wait-for-quota"]
    return [*diff, resume]
