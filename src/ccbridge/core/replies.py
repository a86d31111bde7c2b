"""What agents answer. The schemas sent to the CLIs are generated from these types.

Verdict fields have no defaults: what a model leaves out is an invalid reply, never a yes.
"""

import re
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, ValidationError

from ccbridge.core.records import AgentName, Record

Severity = Literal["critical", "high", "medium", "low"]
SEVERITIES: tuple[Severity, ...] = ("critical", "high", "medium", "low")
Dimension = Literal["rationality", "hidden_assumptions", "conventions", "scope_control"]
Words = Annotated[str, Field(pattern=r"\S")]


class Brief(Record):
    criteria: list[Words]
    out_of_scope: list[Words] = []
    next_prompt: str
    protected_files: list[str] = []
    blocker: str | None


class PlannedStep(Record):
    title: Words
    instruction: str
    criteria: list[Words]
    after: list[int]
    tasks: list[int] = []
    protected_files: list[str] = []


class Steps(Record):
    steps: list[PlannedStep]
    criteria: list[Words] = []
    blocker: str | None


class Answer(Record):
    finding_id: str
    action: Literal["fixed", "rebutted"]
    reason: Words


class Report(Record):
    summary: str
    files_changed: list[str]
    answers: list[Answer]
    blocker: str | None
    commit_message: str | None = None


class PlanReport(Report):
    """From an author that cannot write in the run's worktree."""

    draft: Words


class Finding(Record):
    type: Literal["hidden_assumption", "disagreement", "risk", "validation"]
    severity: Severity
    confidence: float = Field(ge=0, le=1)
    title: Words
    content: str
    recommendation: str
    file: str | None
    line: int | None
    quote: str | None
    same_as: str | None = None


class Ruling(Record):
    finding_id: str
    status: Literal["closed", "open"]
    reason: Words


class Assessment(Record):
    id: str
    met: bool
    evidence: str


class Review(Record):
    task_understanding: str
    verdict: Literal["approve", "revise", "blocked"]
    result: str
    key_findings: list[Finding]
    rulings: list[Ruling]
    criteria: list[Assessment]
    specific_suggestions: list[str]
    open_questions: list[str]
    uncertainty: str


class Advice(Review):
    result: Words


class PlanFinding(Finding):
    dimension: Dimension


class PlanReview(Review):
    key_findings: list[PlanFinding]  # type: ignore[assignment]


class Triaged(Record):
    finding_id: str
    decision: Literal["accept", "partial", "reject"]
    reason: Words
    root_cause: str | None
    search: str | None
    paths: list[str]
    no_pattern: str | None


class Triage(Record):
    decisions: list[Triaged]


class Examined(Record):
    id: str
    status: Literal["confirmed", "refuted", "partial", "unsure"]
    reason: Words


class Verification(Record):
    candidates: list[Examined]
    rulings: list[Ruling]
    key_findings: list[Finding]


class ProofOffer(Record):
    finding_id: str
    files: list[str]
    command: str | None
    fails_with: str | None
    why_not: str | None


class Proofs(Record):
    proofs: list[ProofOffer]


class DebateTurn(Record):
    position: Words
    reasoning: Words
    agreement: str
    open_issues: list[str]
    debate_status: Literal["continue", "converged", "blocked"]


class Assignment(Record):
    agent: AgentName
    task: Words


class Division(Record):
    analysis: str
    assignments: list[Assignment]
    confirmed: bool


ReplyT = TypeVar("ReplyT", bound=Record)

_FENCED = re.compile(r"\A(`{3,}+)[\w-]*+[^\S\n]*+\n(.*)\n[^\S\n]*+\1\Z", re.DOTALL)
_PROBLEMS_SHOWN = 8


class InvalidReply(ValueError):
    """Its message tells the agent what to correct."""


def parse_reply(text: str, shape: type[ReplyT]) -> ReplyT:
    """The whole text must be the object, bare or in one code fence: JSON amid prose may be an example."""
    fenced = _FENCED.match(text.strip())
    try:
        return shape.model_validate_json(fenced[2] if fenced else text, strict=True)
    except ValidationError as error:
        if error.errors()[0]["type"] == "json_invalid":
            raise InvalidReply("the reply is not one JSON object") from error
        problems = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
        raise InvalidReply("; ".join(problems[:_PROBLEMS_SHOWN])) from error


def schema_of(shape: type[Record]) -> dict[str, Any]:
    """The strict form that both providers accept: closed objects with every property required."""
    schema = shape.model_json_schema()
    for node in [schema, *schema.get("$defs", {}).values()]:
        node.pop("title")
        node.pop("description", None)
        node.update(additionalProperties=False, required=list(node["properties"]))
        for field in node["properties"].values():
            # A provider may read a pattern as matching the whole string, so only ccb applies it.
            for keyword in ("title", "default", "pattern"):
                field.pop(keyword, None)
                field.get("items", {}).pop(keyword, None)
    return schema
