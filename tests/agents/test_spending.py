"""What a turn costs before it has read anything, and how hard it thinks."""

import json
import os
import subprocess

import pytest
from lines import brief, review, writes

from ccbridge.config import Settings
from ccbridge.control.run_settings import with_flags
from ccbridge.core.errors import UsageError
from ccbridge.demo.script import HttpError

OWN_PROMPT = "ccb has started you"


def test_a_review_with_its_diff_is_no_larger_than_codexs_own_without(project, stage):
    features = "multi_agent_v2 token_budget request_permissions_tool deferred_executor context_management"
    stage.configure_codex(tables="[features]\n" + "".join(f"{name} = true\n" for name in features.split()))
    project.write({f"new{n}.py": f"setting_{n} = compute(default, limit)\n" * 5 for n in range(10)})
    stage.codex.default = review()
    assert "default model, high effort" in project.ccb("review").out
    stage.configure_codex()
    subprocess.run(["codex", "exec", "review", "--uncommitted"], cwd=project.root, input=b"", capture_output=True)
    ours, native = (json.dumps(request.body) for request in stage.codex.requests)
    assert "setting_9" in ours and len(ours) <= len(native)
    unserved = "spawn_agent request_user_input create_goal new_context request_permissions wait_for_environment"
    assert [tool for tool in unserved.split() if tool in ours] == []
    assert stage.codex.requests[0].body["reasoning"]["effort"] == "high"


def test_only_readers_get_ccbs_prompt_and_the_users_choices_hold(project, stage):
    stage.configure_codex('model_reasoning_effort = "medium"')
    stage.codex.play(HttpError(400, {"detail": "Instructions are not valid"}), brief(), review())
    stage.claude.play(*writes(), review())
    os.environ["CLAUDE_CODE_EFFORT_LEVEL"] = "max"
    assert "no effort `hihg`" in project.relay("--effort", "hihg").err
    done = project.relay("--model", "sonnet", "--effort", "claude=low", "--apply")
    assert "max effort" in project.ccb("review", "--reviewer", "claude").out
    assert [OWN_PROMPT in request.text for request in stage.codex.requests] == [True, False, False]
    assert [OWN_PROMPT in request.text for request in stage.claude.requests] == [False, False, True]
    assert stage.codex.requests[-1].body["reasoning"]["effort"] == done.json["models"]["codex"]["effort"] == "medium"
    written = stage.claude.requests[0].body
    assert "sonnet" in written["model"] and written["output_config"]["effort"] == "low"
    assert done.json["models"]["claude"] == {"model": written["model"], "effort": "low"}


def test_a_model_given_on_resume_holds_for_the_review_inside_a_fix(project, stage):
    project.write({"new.py": "x = 1\n"})
    stage.codex.play(HttpError(401), review())
    assert project.ccb("fix", "--check", "git status", "--json").outcome[0] == "failed"
    assert project.ccb("resume", "--model", "codex=other", "--effort", "codex=low", "--json").outcome[0] == "empty"
    body = stage.codex.requests[-1].body
    assert (body["model"], body["reasoning"]["effort"]) == ("other", "low")


@pytest.mark.parametrize(
    ("agents", "flags", "claude", "codex"),
    [
        (["claude"], {"model": ["my-proxy"]}, ("my-proxy", None), (None, None)),
        (["claude", "codex"], {"model": ["gpt-6", "opus"], "effort": ["high"]}, ("opus", "high"), ("gpt-6", "high")),
        (["claude", "codex"], {"model": ["claude=my-proxy"]}, ("my-proxy", None), (None, None)),
    ],
)
def test_a_flag_goes_to_the_agent_that_it_is_for(agents, flags, claude, codex):
    settings = with_flags(Settings(), agents, flags)
    assert [(each.model, each.effort) for each in (settings.claude, settings.codex)] == [claude, codex]


@pytest.mark.parametrize("given", ["", "codex=", "gemini=x", "claude=opus"])
def test_a_flag_for_nobody_is_refused(given):
    with pytest.raises(UsageError, match="--model"):
        with_flags(Settings(), ["codex"], {"model": [given]})
