"""The demo's path, from a review to a branch: each command, and the lines that the scripted models speak in it."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ccbridge.core.outcomes import Outcome
from ccbridge.demo import sample
from ccbridge.demo.script import ModelStep, Reply, Write
from ccbridge.demo.stage import Stage
from ccbridge.repo.git import Repo
from ccbridge.system import process
from ccbridge.system.spelling import join_command
from ccbridge.workflows.fix.records import FixRequest
from ccbridge.workflows.plan.records import PlanRequest
from ccbridge.workflows.relay.steps.records import StepsRequest
from ccbridge.workflows.review.records import ReviewRequest
from ccbridge.workflows.shared.contract import WorkflowRequest

BRANCH = "export"
CHECK = join_command([Path(sys.executable).name, "-m", "unittest"])
_FINDING = {
    "type": "risk",
    "severity": "high",
    "confidence": 0.95,
    "title": "The filter misses projects whose category differs in case",
    "content": 'The data holds "Web" and "web", so list_projects("Web") leaves comet out.',
    "recommendation": "Compare with casefold().",
    "file": "projects.py",
    "line": 12,
    "quote": sample.EXACT,
    "same_as": None,
}

# Shows the command, runs its request and returns the run's id. It ends the demo unless the outcome is as expected.
Play = Callable[[str, WorkflowRequest, Outcome], str]


def tour(repo: Repo, stage: Stage, play: Play, pace: float, *, can_prove: bool) -> None:
    stage.codex.play(_review("revise", "The filter must ignore case.", pace, key_findings=[_FINDING]))
    if can_prove:
        offer = {"finding_id": "F1", "files": list(sample.PROOF), "command": f"{CHECK} test_case", "why_not": None}
        stage.codex.play(Write(sample.PROOF, delay=pace), Reply({"proofs": [offer | {"fails_with": "not found in"}]}))
    play(f"ccb review{' --prove' * can_prove}", ReviewRequest(prove=can_prove), Outcome.REVISE)

    answer = {"finding_id": "F1", "action": "fixed", "reason": "Categories are compared with casefold()."}
    ruling = {"finding_id": "F1", "status": "closed", "reason": "Both sides are case-folded."}
    stage.claude.play(*_writes(sample.FIXED, "Ignore a category's case", pace, answers=[answer]))
    stage.codex.play(_review("approve", "The filter lists exactly the category's projects.", pace, rulings=[ruling]))
    play("ccb fix --apply", FixRequest(apply=True), Outcome.ACCEPTED)
    commit(repo, sample.TASK)

    stage.claude.play(*_writes({"draft.md": sample.PLAN}, "Draft the plan", pace))
    stage.codex.play(_review("approve", "Two small steps, and each can be tested.", pace))
    plan = play(f'ccb plan "{sample.TOPIC}"', PlanRequest(topic=sample.TOPIC), Outcome.ACCEPTED)

    steps = [
        {"title": title, "instruction": title, "criteria": ["A test shows it."], "after": list(range(1, number))}
        for number, title in enumerate(sample.STEPS, 1)
    ]
    stage.codex.play(Reply({"steps": steps, "criteria": [], "blocker": None}, delay=pace))
    for title, files in sample.STEPS.items():
        stage.claude.play(*_writes(files, title, pace))
        stage.codex.play(_review("approve", "It does what the step asks.", pace, criteria=_met(list(files)[-1])))
    stage.codex.play(_review("approve", "The command prints the list as JSON.", pace, criteria=_met("command.py:5")))
    request = StepsRequest(plan=plan, branch=BRANCH)
    play(f"ccb relay --plan {plan} --steps --branch {BRANCH}", request, Outcome.ACCEPTED)


def commit(repo: Repo, message: str) -> None:
    for words in (["add", "-A"], ["commit", "-qm", message]):
        process.capture(["git", *words], cwd=repo.root)


def _writes(files: Mapping[str, str], summary: str, pace: float, **more: Any) -> list[ModelStep]:
    report = {"summary": f"{summary}.", "files_changed": list(files), "answers": [], "blocker": None}
    return [Write(files, delay=pace), Reply(report | {"commit_message": summary} | more)]


def _met(evidence: str) -> list[dict[str, Any]]:
    return [{"id": "C1", "met": True, "evidence": evidence}]


def _review(verdict: str, result: str, pace: float, **more: Any) -> Reply:
    empty = dict.fromkeys(("key_findings", "rulings", "criteria", "specific_suggestions", "open_questions"), ())
    said = {"task_understanding": result, "verdict": verdict, "result": result, "uncertainty": ""}
    return Reply({**empty, **said, **more}, delay=pace)
