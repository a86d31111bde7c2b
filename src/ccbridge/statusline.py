"""The status line. It runs every few seconds, so it imports only what this one call needs."""

from __future__ import annotations

import json
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_YELLOW_FROM, _RESET_FROM, _RED_FROM = 60, 80, 85
_CONTEXT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_OWN_LINE_SECONDS = 5
_STAGE_WIDTH = 48


def show(arguments: list[str]) -> None:
    options = dict(zip(arguments[::2], arguments[1::2], strict=False))
    sent = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
    try:
        session = json.loads(sent)
    except ValueError:
        session = {}
    state = options.get("--state") or _state_folder(session)
    line = " | ".join([*figures(session, time.time()), *_unread(state)])
    if runs := _active_runs(state):  # below, since Claude cuts a line at the width of its pane
        line += "\n" + " | ".join(runs)
    above = _own_line(options["--below"], sent) if "--below" in options else b""
    sys.stdout.buffer.write((above and above + b"\n") + line.encode(errors="replace") + b"\n")


def figures(session: Any, now: float) -> list[str]:
    name = _at(session, "model", "display_name")
    parts = [_plain(name) if name and isinstance(name, str) else "Claude"]
    for label, window in (("5h", "five_hour"), ("7d", "seven_day")):
        if (used := _number(session, "rate_limits", window, "used_percentage")) is None:
            continue
        parts.append(f"{label}: {_percent(used)}")
        minutes = int(-((now - (_number(session, "rate_limits", window, "resets_at") or 0)) // 60))
        if window == "five_hour" and used >= _RESET_FROM and minutes > 0:
            parts[-1] += f" (resets in {minutes // 60}h{minutes % 60:02}m)"

    context = _at(session, "context_window")
    used, size = _number(context, "used_percentage"), _number(context, "context_window_size")
    parts.append(f"Ctx: {'--' if used is None else _percent(used)}")
    if used is not None and size:
        tokens = sum(_number(context, "current_usage", kind) or 0 for kind in _CONTEXT_TOKENS) or size * used / 100
        parts[-1] += f" {tokens / 1000:.0f}k/{size / 1000:.0f}k"
    return parts


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _number(value: Any, *keys: str) -> float | None:
    found = _at(value, *keys)
    return found if type(found) in (int, float) and 0 <= found < 1e15 else None


def _plain(text: str) -> str:
    return "".join(filter(str.isprintable, text))


def _percent(used: float) -> str:
    if used < _YELLOW_FROM or os.environ.get("NO_COLOR"):
        return f"{int(used)}%"
    return f"\x1b[{31 if used >= _RED_FROM else 33}m{int(used)}%\x1b[0m"


def _state_folder(session: Any) -> str:
    from pathlib import Path

    from ccbridge.places import project_home, workspace_root

    return str(project_home(workspace_root(Path(_plain(str(_at(session, "workspace", "project_dir") or "."))))))


def _unread(state: str) -> list[str]:
    if not os.path.exists(mailbox := os.path.join(state, "mailbox.sqlite")):
        return []
    import sqlite3

    try:
        store = sqlite3.connect(mailbox, timeout=0.1)
        try:
            counts = store.execute(
                "SELECT slot, count(*) FROM messages WHERE recipient='claude' AND read_at IS NULL AND archived=0"
                " GROUP BY slot"
            ).fetchall()
        finally:
            store.close()
    except sqlite3.Error:
        return ["? unread"]
    if own := os.environ.get("CCBRIDGE_SLOT"):  # set by `ccb start`; any other Claude has all slots
        return [f"{count} unread" for slot, count in counts if slot == own]
    return [f"{count} unread" + ("" if slot == "default" else f" in {slot}") for slot, count in counts]


def _active_runs(state: str) -> list[str]:
    folder, runs = os.path.join(state, "active"), []
    for run in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        import psutil

        try:
            with open(os.path.join(folder, run), encoding="utf-8") as marker:
                first, *stages = marker.read().splitlines()
            pid, workflow = first.split()
            stage = stages[-1] if stages else ""
            stage = stage if len(stage) <= _STAGE_WIDTH else stage[: _STAGE_WIDTH - 1] + "…"
            if psutil.pid_exists(int(pid)):  # a killed run leaves its marker behind
                runs.append(_plain(f"{workflow} {run}" + (stage and f": {stage}")))
        except (OSError, ValueError):
            continue  # the run is just starting or ending
    return runs


def _own_line(command: str, sent: bytes) -> bytes:
    import subprocess

    from ccbridge.system.programs import find_program, shell_command

    argv = [bash, "-c", command] if (bash := find_program("bash", None, None)) else shell_command(command)
    try:
        return subprocess.run(argv, input=sent, stdout=subprocess.PIPE, timeout=_OWN_LINE_SECONDS).stdout.rstrip()
    except (OSError, subprocess.TimeoutExpired):
        return b""
