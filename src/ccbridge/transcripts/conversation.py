"""The text of conversation.md: a host's latest exchanges whole and older ones in brief, made without a model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ccbridge.core.secrets import mask
from ccbridge.core.text import count, printable
from ccbridge.runs.state import Spec
from ccbridge.transcripts import claude, codex
from ccbridge.transcripts.rows import Kind, Utterance, newest_first, oldest_first, parse

_EXCHANGES = 15  # counted by the user's messages, so that wake-ups never push those out
_MOST_COUNTED = 1000
_MOST_SHORTENED = 60  # replies; an unattended conversation can have any number in one exchange
_BUDGET, _WIDEST = 32_000, 20_000  # characters that go whole; one long paste leaves room for what came before it
_LATEST_WIDTH, _USER_WIDTH, _REPLY_WIDTH, _SUMMARY_WIDTH = 4000, 800, 300, 3000
_MASKED_AT_EACH_END = 32_000  # far more than is shown, so that a secret is whole when it is masked


@dataclass(frozen=True)
class _Format:
    name: str
    may_hold: Callable[[bytes], Kind | None]
    read: Callable[[Any], Utterance | None]

    def said(self, line: bytes, *, replies: bool) -> Utterance | None:
        kind = self.may_hold(line)
        said = self.read(parse(line)) if kind and (replies or kind != "reply") else None
        is_kept = said and (said.kind == "machine" or said.text.strip()) and (replies or said.kind != "reply")
        return said if is_kept else None


_FORMATS = {
    "claude": _Format("Claude", claude.may_hold, claude.read),
    "codex": _Format("Codex", codex.may_hold, codex.read),
}


@dataclass
class _Digest:
    lines: list[str] = field(default_factory=list)  # newest first
    room: int = _BUDGET
    exchanges: int = 0
    shortened: int = 0
    earlier: int = 0
    summary: str = ""

    def add(self, speaker: str, text: str, least_width: int) -> None:
        width = min(self.room, _WIDEST)
        shown = _shorten(text, max(width, least_width), keep_lines=width > least_width)
        # Indented, so that no line of a text reads as another speaker's.
        self.lines.append(f"{speaker}: " + shown.replace("\n", "\n  "))
        self.room -= len(self.lines[-1])


def bring_along(side: str, transcript: Path, spec: Spec) -> Spec:
    if not transcript.exists():
        return spec.changed(session=transcript.stem)
    text = conversation(side, transcript, requirements_only=spec.judges_code)
    if spec.settings.share_transcript and not spec.judges_code:
        spec, text = spec.changed(transcript=str(transcript.resolve())), f"{text}\nThe whole transcript: {transcript}\n"
    return spec.changed(session=transcript.stem, conversation=text)


def conversation(side: str, transcript: Path, *, requirements_only: bool) -> str:
    """With `requirements_only`, nothing that the assistant wrote appears."""
    form = _FORMATS[side]
    digest = _digest(form, transcript, requirements_only)
    parts = [f"# The user's conversation with {form.name}"]
    if digest.summary:
        parts += ["## Before", f"{form.name}'s summary of the earlier conversation: {digest.summary}"]
    elif digest.earlier:
        number = count(digest.earlier, "earlier exchange")
        if digest.earlier == _MOST_COUNTED:
            number = f"At least {number}"
        parts += ["## Before", f"{number}. The user opened with: {_opening(form, transcript)}"]
    parts.append("## Latest exchanges, oldest first" if digest.lines else "The user has said nothing yet.")
    if digest.shortened == _MOST_SHORTENED:
        parts.append(f"({form.name}'s oldest replies are left out.)")
    if digest.lines:
        parts.append("\n".join(reversed(digest.lines)).lstrip())
    return "\n\n".join(parts) + "\n"


def _digest(form: _Format, transcript: Path, requirements_only: bool) -> _Digest:
    digest, is_answered = _Digest(), False
    for line in newest_first(transcript):
        is_full = digest.exchanges == _EXCHANGES
        if (is_full and digest.summary) or digest.earlier == _MOST_COUNTED:
            break
        # Beyond the budget, only the last reply of each turn is kept.
        takes_reply = digest.room > 0 or not (is_answered or digest.shortened == _MOST_SHORTENED)
        match form.said(line, replies=takes_reply and not (requirements_only or is_full)):
            case Utterance("reply", text):
                digest.shortened += digest.room <= 0
                digest.add(form.name, text, _REPLY_WIDTH)
                is_answered = True
            case Utterance("machine") if is_answered:
                digest.add("\nWake-up", "not from the user", _USER_WIDTH)
                is_answered = False
            case Utterance("summary", text) if not (requirements_only or digest.summary):
                digest.summary = _shorten(text, _SUMMARY_WIDTH)
            case Utterance("user") if is_full:
                digest.earlier += 1
            case Utterance("user", text):
                digest.add("\nUser", text, _USER_WIDTH if digest.exchanges else _LATEST_WIDTH)
                digest.exchanges, is_answered = digest.exchanges + 1, False
    return digest


def _opening(form: _Format, transcript: Path) -> str:
    everything = (form.said(line, replies=False) for line in oldest_first(transcript))
    return next((_shorten(said.text, _SUMMARY_WIDTH) for said in everything if said and said.kind == "user"), "")


def _shorten(text: str, width: int, *, keep_lines: bool = False) -> str:
    """Both ends of the text, since a request often follows a long paste."""
    if len(text) > 2 * _MASKED_AT_EACH_END:
        # Without the two words that the cuts go through.
        head, tail = text[:_MASKED_AT_EACH_END], text[-_MASKED_AT_EACH_END:]
        text = f"{head.rsplit(None, 1)[0] if head.strip() else ''} … {''.join(tail.split(None, 1)[1:]) or tail}"
    text = mask(printable(text))
    text = text.strip() if keep_lines else " ".join(text.split())
    return text if len(text) <= width else f"{text[: width * 2 // 3]} … {text[-(width // 3) :]}"
