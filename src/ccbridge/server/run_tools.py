"""The tools that start, follow and finish runs. They call the same code as the commands."""

from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any

from ccbridge.server import run_arguments as shapes
from ccbridge.server.tools import Call, Json, Tool


def run_tools(side: str) -> dict[str, Tool]:
    tools = {
        name: Tool(_of("hosted", "start"), "acts" if issubclass(shape, shapes.WritingArguments) else "reads", shape)
        for name, shape in shapes.START_TOOLS.items()
    } | {
        "wait_for_run": Tool(_of("hosted", "wait"), "reads", shapes.RunArguments),
        "answer_run": Tool(_of("hosted", "answer"), "reads", shapes.AnswerArguments),
        "cancel_run": Tool(_of("hosted", "cancel"), "stores", shapes.CancelArguments),
        "show_run": Tool(_of("finishing", "show"), "reads", shapes.ShowArguments),
        "apply_run": Tool(_of("finishing", "apply"), "acts", shapes.ApplyArguments),
        "dismiss": Tool(_of("finishing", "dismiss"), "acts", shapes.DismissArguments),
    }
    if side == "claude":  # only Claude has the hook that this one stops
        tools["stop_plan_reviews"] = Tool(
            _of("finishing", "stop_plan_reviews"), "reads", shapes.StopPlanReviewsArguments
        )
    return tools


def _of(module: str, name: str) -> Callable[[Call, Any], Awaitable[Json]]:
    """The workflows are imported on first use: most conversations never start a run."""
    return lambda call, arguments: getattr(import_module(f"ccbridge.server.{module}"), name)(call, arguments)
