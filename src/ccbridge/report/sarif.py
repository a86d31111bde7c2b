"""A review as SARIF 2.1.0, for code scanning."""

import hashlib
from collections import Counter
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from ccbridge.core.ledger import Entry, worst_first
from ccbridge.core.outcomes import JUDGED
from ccbridge.report.result import finding_as_json
from ccbridge.runs.state import State

_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "low": "note"}


def as_sarif(state: State) -> dict[str, Any]:
    findings = [entry for entry in worst_first(state.findings) if entry.status == "open"]
    seen: Counter[str] = Counter()
    results = []
    for entry in findings:
        fingerprint = _fingerprint(entry)
        seen[fingerprint] += 1
        # GitHub reads only the second name.
        names = dict.fromkeys(("ccb/v1", "primaryLocationLineHash"), f"{fingerprint}:{seen[fingerprint]}")
        results.append(_result(entry) | {"partialFingerprints": names})
    # Without these, a review that failed would look like one that found nothing.
    notes = [] if state.outcome in JUDGED else [_note("error", f"{state.outcome}: {state.reason}")]
    notes += [_note("warning", f"Not reviewed: {each.path} ({each.reason})") for each in state.skipped]
    notes += [_note("warning", f"Unsure: {each}") for each in state.doubts]
    notes += [_note("note", each) for each in state.warnings]
    rules = [{"id": kind} for kind in sorted({entry.type for entry in findings})]
    run = {
        "tool": {"driver": {"name": "ccb", "version": version("ccbridge"), "rules": rules}},
        "invocations": [{"executionSuccessful": state.outcome in JUDGED, "toolExecutionNotifications": notes}],
        "results": results,
        "properties": {"outcome": state.outcome, "compared": getattr(state, "compared", "")},
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _fingerprint(entry: Entry) -> str:
    """Of the cited code where there is some: ids, lines and wording all vary from one review to the next."""
    subject = " ".join((entry.quote or entry.title.casefold()).split())
    return hashlib.sha256(f"{entry.file}\0{subject}".encode(errors="replace")).hexdigest()[:32]


def _result(entry: Entry) -> dict[str, Any]:
    result: dict[str, Any] = {
        "ruleId": entry.type,
        "level": _LEVELS[entry.severity],
        "message": _message(f"{entry.title}\n\n{entry.explanation}"),
        "properties": {"id": entry.id, "severity": entry.severity, "verified": entry.verified},
    }
    if proof := finding_as_json(entry)["proof"]:
        result["properties"]["proof"] = proof
    # Code scanning refuses a result with no place, so a finding about something absent points at the root.
    location = {
        "artifactLocation": {"uri": quote(entry.file or ".", errors="replace")},
        "region": {"startLine": entry.line if entry.verified and entry.line else 1},
    }
    return result | {"locations": [{"physicalLocation": location}]}


def _note(level: str, text: str) -> dict[str, Any]:
    return {"level": level, "message": _message(text)}


def _message(text: str) -> dict[str, str]:
    """SARIF reads square brackets as a link."""
    return {"text": text.replace("[", r"\[").replace("]", r"\]")}
