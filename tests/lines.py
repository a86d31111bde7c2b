"""Valid replies for the scripted models, with only the interesting part spelt out by a test."""

from project import CALC
from steps import McpCall

from ccbridge.demo.script import HttpError, Read, Reply, Say, Write

WITH_SUB = CALC + "\n\ndef sub(a, b):\n    return a - b\n"
BROKEN = {"calc.py": "def add(a, b):\n    return 0\n"}


def brief(criteria=("sub subtracts",), blocker=None, **more):
    fields = {"criteria": list(criteria), "next_prompt": "Add sub to calc.py", "blocker": blocker}
    return Reply(fields | {"out_of_scope": [], "protected_files": []} | more)


def report(fixed=(), rebutted=(), blocker=None, files=("calc.py",), summary="TRUST ME, it works"):
    answers = [
        {"finding_id": each, "action": action, "reason": f"{action} because of reasons"}
        for action, ids in (("fixed", fixed), ("rebutted", rebutted))
        for each in ids
    ]
    fields = {"summary": summary, "files_changed": list(files), "answers": answers, "blocker": blocker}
    return Reply(fields | {"commit_message": None})


def writes(files=None, **reported):
    files = files or {"calc.py": WITH_SUB}
    return Write(files), report(**{"files": list(files), **reported})


def seats(stage, writer):
    return (stage.claude, stage.codex) if writer == "claude" else (stage.codex, stage.claude)


def runs(command, writer="claude"):
    return McpCall("ccb" if writer == "claude" else "ccb_turn", "run", {"command": command})


def finding(title="It overflows", severity="high", file="calc.py", line=None, quote=None, **more):
    return {
        "type": "risk",
        "severity": severity,
        "confidence": 0.9,
        "title": title,
        "content": f"Details of: {title}",
        "recommendation": "Repair it",
        "file": file,
        "line": line,
        "quote": quote,
        "same_as": None,
        **more,
    }


def review_fields(verdict="approve", findings=(), closed=(), kept=(), met=("C1",)):
    return {
        "task_understanding": "understood",
        "verdict": verdict,
        "result": f"I say {verdict}",
        "key_findings": list(findings),
        "rulings": [
            {"finding_id": each, "status": status, "reason": f"{status} on inspection"}
            for status, ids in (("closed", closed), ("open", kept))
            for each in ids
        ],
        "criteria": [{"id": each, "met": True, "evidence": "calc.py:5"} for each in met],
        "specific_suggestions": [],
        "open_questions": [],
        "uncertainty": "",
    }


def review(*arguments, **options):
    return Reply(review_fields(*arguments, **options))


def offer(finding_id="F1", path="tests/test_sub.py", fails_with="sub is wrong", why_not=None, command=None):
    files, command = ([], None) if why_not else ([path], command or f"PYTHONPATH=. python {path}")
    return {"finding_id": finding_id, "files": files, "command": command, "fails_with": fails_with, "why_not": why_not}


def untestable(finding_id):
    return Reply({"proofs": [offer(finding_id, why_not="It is a matter of design.")]})


def proves(files, *offers):
    return Write(files), Reply({"proofs": list(offers or [offer()])})


def overflowing(request):
    """A model whose first read fills its window, and which approves once its CLI has compacted the conversation."""
    if request.prompt.startswith(("You are performing a CONTEXT CHECKPOINT", "CRITICAL: Respond with TEXT ONLY")):
        return Say("<summary>I was reviewing something.</summary>")
    if request.prompt.startswith(("Another language model started", "This session is being continued")):
        return review()
    return Read("calc.py", input_tokens=2_000_000)


def overflows(agent):
    """The steps of one such turn that must see all. Codex compacts and goes on; Claude is made to stop instead."""
    return [overflowing] * (3 if agent == "codex" else 1)


def draft(detail="Use a queue."):
    return f"## Decision\n{detail}\n## Rejected alternatives\n- Cron: slow\n## Acceptance criteria\n- Jobs survive\n"


def drafts(detail="Use a queue.", **reported):
    return writes({"draft.md": draft(detail)}, **reported)


def says(position, status="continue", issues=(), reasoning=None):
    reasoning = reasoning or f"Because {position} ({status})"
    fields = {"position": position, "reasoning": reasoning, "agreement": "", "open_issues": list(issues)}
    return Reply(fields | {"debate_status": status})


def divides(*tasks, confirmed=False):
    assignments = [{"agent": "codex", "task": task} for task in tasks]
    return Reply({"analysis": "One part", "assignments": assignments, "confirmed": confirmed})


def usage_limit(resets_at):
    fields = {"status": "rejected", "reset": str(resets_at), "representative-claim": "five_hour"}
    return HttpError(429, headers={f"anthropic-ratelimit-unified-{name}": value for name, value in fields.items()})
