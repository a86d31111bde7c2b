"""Scripted models for a run with steps. They answer from the request alone, in whatever order it comes."""

import re

from lines import report, review

from ccbridge.demo.script import Reply, Write

LAST = "last"


def planned(title, after=(), **more):
    return {"title": title, "instruction": f"Build {title}", "criteria": ["It works"], "after": list(after), **more}


class Crew:
    """By default, the step `name` adds `name.py`, and every review approves."""

    def __init__(self, stage, *steps, delay=0):
        self.steps, self.delay = list(steps), delay
        self.writers, self.reviewers = {}, {}  # by step: a function of the request, which may return None
        self.proving = []  # a prover's two lines
        self.asked = []  # each turn's role, step and prompt
        stage.claude.default = stage.codex.default = self.answer

    def turns(self, role, name):
        return [prompt for *turn, prompt in self.asked if turn == [role, name]]

    def answer(self, request):
        fields = request.schema["properties"]
        if "proofs" in fields:
            return self.proving[_follows_a_tool(request)]
        named = re.search(r"## The task: this step\s+`+\n# (\w+)", request.text)
        name, role = (
            named[1] if named else LAST,
            "lead" if "steps" in fields else "reviewer" if "verdict" in fields else "writer",
        )
        if not (has_written := _follows_a_tool(request)):
            self.asked.append((role, name, request.prompt))
        if role == "lead":
            return Reply(
                {"steps": [_whole(step) for step in self.steps], "criteria": [], "blocker": None}, delay=self.delay
            )
        own = (self.reviewers if role == "reviewer" else self.writers).get(name, lambda request: None)(request)
        if role == "reviewer":
            return own or Reply(review().fields, delay=self.delay)
        if not isinstance(files := own or {f"{name}.py": f"NAME = {name!r}\n"}, dict):
            return own
        if not has_written:
            return Write(files, delay=self.delay)
        done = report(files=files, fixed=re.findall(r"^### (F\d+)", request.prompt, re.M), summary=f"I built {name}.")
        return Reply(done.fields | {"commit_message": f"Add {name}"})


def _whole(step):
    return {"tasks": [], "protected_files": []} | step


def _follows_a_tool(request):
    if "input" in request.body:
        return request.body["input"][-1].get("type", "").endswith("_output")
    last = next(each for each in reversed(request.body["messages"]) if each["role"] == "user")["content"]
    return (
        isinstance(last, list)
        and any(block["type"] == "tool_result" for block in last)
        and "Structured" not in str(last)
    )
