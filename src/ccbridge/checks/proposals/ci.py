"""The commands that GitHub workflows run on a push or a pull request, as far as they can run elsewhere."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ccbridge.checks.proposals.candidates import CandidateCheck, Command, plain_words
from ccbridge.checks.proposals.files import manifest, string, table, without_comments

_TESTS = re.compile(r"(?<![a-z])(?:ci|tests?)(?![a-z])", re.IGNORECASE)
_SHIPS = re.compile(r"release|deploy|publish", re.IGNORECASE)
_SIDELINE = re.compile(r"e2e|bench|fuzz|nightly|preview|examples?\b|docs?\b|windows|macos", re.IGNORECASE)
_CONTROL_FLOW = re.compile(r"^\s*(?:if|for|while|case)\b|<<", re.MULTILINE)
# The rest of such a job tests something else than the project as it is.
_DEPARTS = re.compile(r"\bdocker[ -](?:compose|run)|\bsed -i|\b(?:yarn|pnpm|bun) +add\b|download-artifact")


def candidates(root: Path) -> Iterator[CandidateCheck]:
    paths = (root / ".github/workflows").glob("*.y*ml")
    # `test.yml` is the main one beside `test-old-versions.yml`.
    for path in sorted(paths, key=lambda path: (not _TESTS.search(path.stem), len(path.stem), path)):
        workflow = manifest(path)
        if not _runs_on_changes(workflow.get("on")) or _is_aside(path.stem):
            continue
        for name, job in table(workflow, "jobs").items():
            if _is_aside(f"{name} {string(table(job).get('runs-on'))}") or not _counts(job) or "services" in job:
                continue
            defaults = table(workflow, "defaults", "run") | table(job, "defaults", "run")
            commands = tuple(_job_commands(root, job.get("steps"), defaults))
            yield from (CandidateCheck(command, path, commands[:index]) for index, command in enumerate(commands))


def _runs_on_changes(events: Any) -> bool:
    names = events if isinstance(events, list | dict) else [events]
    tags_only = "tags" in table(events, "push") and "branches" not in table(events, "push")
    return "pull_request" in names or ("push" in names and not tags_only)


def _is_aside(name: str) -> bool:
    return bool(_SIDELINE.search(name) or (_SHIPS.search(name) and not _TESTS.search(name)))


def _counts(part: Any) -> bool:
    """Whether a job or a step must pass on Linux."""
    elsewhere = re.search(r"== *'(?:windows|macos)", string(table(part).get("if")), re.IGNORECASE)
    return isinstance(part, dict) and part.get("continue-on-error") != "true" and not elsewhere


def _job_commands(root: Path, steps: Any, defaults: dict[str, Any]) -> Iterator[Command]:
    for step in filter(_counts, steps if isinstance(steps, list) else []):
        script, start = string(step.get("run")), string((defaults | step).get("working-directory"))
        if string(step.get("uses")).startswith("actions-rs/cargo@"):
            script = " ".join(["cargo", *(string(table(step, "with").get(key)) for key in ("command", "args"))])
        if _DEPARTS.search(script + string(step.get("uses"))):
            return
        if "${{" not in script and not _CONTROL_FLOW.search(script):
            yield from _step_commands(root, root / start, script, _variables(step))


def _step_commands(root: Path, folder: Path, script: str, variables: list[str]) -> Iterator[Command]:
    for line in re.split(r"\n|&&", without_comments(script)):
        words = plain_words(line)
        if line.split()[:1] in (["cd"], ["pushd"]):
            folder /= words[-1] if words else "$"
        elif words and os.path.isdir(folder) and folder.resolve().is_relative_to(root):
            yield Command(folder.resolve(), (*variables, *words))


def _variables(step: dict[str, Any]) -> list[str]:
    pairs = [f"{name}={string(value)}" for name, value in table(step, "env").items()]
    return [pair for pair in pairs if re.fullmatch(r"\w+=[^$]+", pair) and not re.search("COLOR|^CI=", pair)]
