"""The stop rules. `decide` is the only place that produces `accepted`, and it does no I/O."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ccbridge.core.coverage import Coverage
from ccbridge.core.ledger import Entry
from ccbridge.core.outcomes import Outcome
from ccbridge.core.records import Record
from ccbridge.core.replies import Review
from ccbridge.core.text import some


class Criterion(Record):
    id: str
    text: str
    met: bool = False
    evidence: str = ""


class CheckResult(Record):
    command: str
    snapshot: str
    passed: bool
    summary: str  # "passed", "exit 1", "timed out", ...
    seconds: float = 0
    output: str = ""  # cut to what a prompt can hold
    log: str = ""


class Checked(Record):
    results: list[CheckResult] = []
    rewrote: list[str] = []  # files of the snapshot that setup or a check changed
    regenerated: dict[str, int] = {}  # those that setup changed, each with its number of changed lines
    reworded: list[str] = []  # those of them that differ in more than numbers, such as a time
    from_nothing: bool = True
    built: list[str] = []  # on the untouched project: what they make, and git does not ignore
    differences: list[str] = []  # from the user's shell, when the untouched project fails

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.results)


@dataclass(frozen=True)
class Rules:
    rounds: int
    extra_rounds: int = 0  # granted one at a time, while serious findings strictly fall
    patience: int = 2  # refused rebuttals before a finding is a deadlock
    low_findings_approve: bool = False
    must_close: Sequence[str] = ()  # the findings that the run is about, whatever their severity
    is_review: bool = False  # no author waits for another round


@dataclass(frozen=True)
class Facts:
    """What ccb measured in a round. `review` is None when the round did not earn one."""

    snapshot: str
    review: Review | None
    reviewed_snapshot: str | None
    findings: Sequence[Entry] = ()
    criteria: Sequence[Criterion] = ()
    required_checks: Sequence[str] = ()
    checks: Sequence[CheckResult] = ()
    objections: Sequence[str] = ()  # from ccb's own guards
    coverage: Coverage = field(default_factory=Coverage)
    overruled: bool = False  # the reviewer objects only to what was dismissed or withdrawn
    made_progress: bool = True
    trend: Sequence[int] = ()  # open serious findings after each review so far
    round: int = 1


@dataclass(frozen=True)
class Decision:
    outcome: Outcome | None  # None starts the next round
    reason: str


def assess(criteria: Sequence[Criterion], review: Review) -> list[Criterion]:
    """A criterion is met only if the review says so, with evidence, and never says otherwise."""
    assessed = []
    for criterion in criteria:
        said = [each for each in review.criteria if each.id.strip().upper() == criterion.id]
        met = bool(said) and all(each.met and each.evidence.strip() for each in said)
        evidence = " ".join(each.evidence for each in said) if said else "The review did not assess it."
        assessed.append(Criterion(id=criterion.id, text=criterion.text, met=met, evidence=evidence))
    return assessed


def decide(facts: Facts, rules: Rules) -> Decision:
    review = facts.review
    if review and review.verdict == "blocked":
        return Decision(Outcome.BLOCKED, " ".join([review.result, *review.open_questions]))
    obstacles = _obstacles(facts, rules)
    if not obstacles:
        return Decision(Outcome.ACCEPTED, review.result if review else "")
    remaining = "; ".join(obstacles)
    if obstacles == [_unseen(facts)]:  # no author can change what a reviewer may be shown
        return Decision(Outcome.BLOCKED, f"{remaining[0].upper()}{remaining[1:]}.")
    if rules.is_review:
        return Decision(Outcome.REVISE, f"{remaining[0].upper()}{remaining[1:]}.")
    if not facts.made_progress:
        return Decision(Outcome.STALLED, f"Round {facts.round} brought nothing new: {remaining}.")
    blocking = _blocking(facts, rules)
    is_deadlock = review and blocking and all(entry.is_deadlocked(rules.patience) for entry in blocking)
    if (contested := [entry for entry in blocking if entry.is_contested]) and (
        is_deadlock or facts.round >= rules.rounds
    ):
        return Decision(Outcome.STALLED, f"The test of {_ids(contested)} fails, and the author says that it is wrong.")
    if is_deadlock:
        return Decision(Outcome.STALLED, f"The author and the reviewer disagree on {_ids(blocking)}.")
    falling = review is not None and len(facts.trend) > 1 and facts.trend[-1] < facts.trend[-2]
    if facts.round < rules.rounds + (rules.extra_rounds if falling else 0):
        return Decision(None, remaining)
    if rules.extra_rounds and len(facts.trend) > 1 and not falling:
        remaining += ". Serious findings are not falling, so the design may need rethinking"
    return Decision(Outcome.EXHAUSTED, f"Not accepted after round {facts.round}: {remaining}.")


def _obstacles(facts: Facts, rules: Rules) -> list[str]:
    obstacles = list(facts.objections)
    if blocking := _blocking(facts, rules):
        obstacles.append(f"{_ids(blocking)} still open")
    if facts.review is None or facts.reviewed_snapshot != facts.snapshot:
        return obstacles or ["this snapshot was not reviewed"]
    if facts.coverage.unseen:
        obstacles.append(_unseen(facts))
    for command in facts.required_checks:
        results = [each for each in facts.checks if (each.command, each.snapshot) == (command, facts.snapshot)]
        if not results or not all(result.passed for result in results):
            obstacles.append(f"`{command}` did not pass")
    if unmet := [criterion.id for criterion in facts.criteria if not criterion.met]:
        obstacles.append(f"{', '.join(unmet)} not met")
    if facts.review.verdict != "approve" and not (rules.low_findings_approve or facts.overruled or blocking):
        obstacles.append("the reviewer wants changes")
    return obstacles


def _blocking(facts: Facts, rules: Rules) -> list[Entry]:
    return [e for e in facts.findings if e.blocks or (e.status == "open" and e.id in rules.must_close)]


def _unseen(facts: Facts) -> str:
    return f"nobody reviewed {some(facts.coverage.unseen)}"


def _ids(entries: Sequence[Entry]) -> str:
    return ", ".join(entry.id for entry in entries)
