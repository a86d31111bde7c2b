"""Commit messages. A model's stays text, and work that was not accepted says so."""

from collections.abc import Callable, Sequence

from ccbridge.core.outcomes import Outcome
from ccbridge.core.text import one_line, printable
from ccbridge.repo.git import Repo
from ccbridge.workflows.relay.records import Commit, RelayState

MESSAGE_CHARACTERS = 4000
_SUBJECT_CHARACTERS = 200
_SUBJECTS_SHOWN = 8


def recent_subjects(repo: Repo, head: str | None) -> list[str]:
    if not head:
        return []
    flags = [f"-{_SUBJECTS_SHOWN}", "--no-merges", "--no-show-signature", "--encoding=UTF-8", "--format=%s"]
    listing = repo.git("log", *flags, head, "--", ok=(0, 128)).decode(errors="replace")
    return [one_line(subject) for subject in listing.split("\n") if subject.strip()]


def as_message(text: str, hide: Callable[[str], str]) -> str:
    """Masked before it is cut, since half a secret is not recognised."""
    subject, _, body = hide(printable(text)).strip().partition("\n")
    lines = "\n".join(line.rstrip() for line in body.split("\n")).strip("\n")
    message = f"{one_line(subject, _SUBJECT_CHARACTERS)}\n\n{lines}".strip()
    return message if len(message) <= MESSAGE_CHARACTERS else message[: MESSAGE_CHARACTERS - 1] + "…"


def joined(state: RelayState, commits: Sequence[Commit]) -> str:
    """For one commit in the place of these."""
    if len(commits) == 1:
        return commits[0].message
    subjects = (each.message.strip().partition("\n")[0] for each in commits)
    return "\n".join([state.title, "", *(f"- {subject}" for subject in subjects)])


def final(state: RelayState, text: str, hide: Callable[[str], str], *, is_last: bool = True) -> str:
    subject, _, body = (as_message(text, hide) or as_message(state.title, hide) or "Work by ccb").partition("\n\n")
    # Above the body, whose last paragraph may hold trailers.
    parts = [subject, one_line(hide(caveat(state)), 1000) if is_last else "", body]
    return "\n\n".join(filter(None, parts)) + "\n"


def caveat(state: RelayState) -> str:
    if state.shortfall:
        return f"Partial delivery of ccb run {state.run}: {state.shortfall}"
    if state.outcome is not Outcome.ACCEPTED:
        return f"Not accepted: ccb run {state.run} was taken with --force ({state.outcome or 'interrupted'})."
    return ""


def uncommitted(run: str) -> str:
    return f"Uncommitted work from before ccb run {run}\n\nThe run began from these changes. It did not make them.\n"
