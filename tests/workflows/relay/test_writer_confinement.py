"""What a relay's agents and commands cannot reach, and what never leaves them."""

import json
import os

import pytest
from lines import WITH_SUB, brief, report, review, runs, seats, writes
from project import CALC, Project, everything_sent, everything_stored
from steps import NativeCall, RunCommand

from ccbridge.demo.script import Read

pytestmark = pytest.mark.needs_sandbox


def test_the_shell_reaches_no_credentials_and_writes_nowhere_else(project, stage):
    secrets = [".ssh/id_ed25519", ".aws/credentials", ".netrc", ".claude/.credentials.json", ".codex/.credentials.json"]
    for name in secrets:
        (stage.home / name).parent.mkdir(exist_ok=True)
        (stage.home / name).write_text('{"a": "HOME-SECRET"}')
    project.commit({"deploy.pem": "OLD-SECRET"}).commit({"deploy.pem": "TRACKED-SECRET"})
    project.write({".env": "A=ROOT-SECRET", "deep/er/.env": "B=DEEP-SECRET"})
    project.git("remote", "add", "origin", "https://me:REMOTE-SECRET@example.invalid/app")
    os.environ["DEPLOY_TOKEN"] = "VARIABLE-SECRET"
    before = project.fingerprint()
    inside = [project.root / name for name in (".env", "deep/er/.env", "deploy.pem", ".git/config")]
    files = " ".join(map(str, [*inside, *(stage.home / name for name in secrets)]))
    # Reversed, so that masking cannot be what hides them.
    reading = f"(cat {files} /proc/*/environ ~/.local/state/ccbridge/carried/*/*; env; git log -p; git remote -v) | rev"
    stage.claude.play(runs(reading), runs(f"touch ~/escaped ../escaped {project.root}/escaped"), *writes())
    stage.codex.play(brief(), review())

    assert project.relay().outcome == ("accepted", 0)

    printed = "\n".join(line[::-1] for line in stage.claude.requests[1].tool_results[-1].split("\n"))
    assert "CI=true" in printed and "example.invalid" in printed and "def add" in printed
    assert "-SECRET" not in printed and "dummy-key" not in printed
    assert stage.claude.requests[2].tool_results[-1].count("Read-only file system") == 3
    assert project.fingerprint() == before


def test_the_shell_is_no_way_around_the_users_deny_rules(project, stage):
    rules = ["Bash(curl:*)", "Read(./private/**)", "Edit(./frozen.txt)"]
    project.commit({"private/notes.txt": "PRIVATE", "frozen.txt": "ice\n"})
    project.commit({".claude/settings.json": json.dumps({"permissions": {"deny": rules}})})
    stage.claude.play(
        runs("true && curl --version"), runs("cat private/notes.txt; git log -p; echo water > frozen.txt"), *writes()
    )
    stage.codex.play(RunCommand("cat calc.py private/notes.txt"), brief(), review())

    done = project.relay("--rounds", "1")

    assert "def add" in stage.codex.requests[1].tool_results[0] and "PRIVATE" not in everything_sent(stage)
    forbidden, denied = stage.claude.requests[2].tool_results
    assert "settings forbid `curl --version`" in forbidden and "PRIVATE" not in denied
    assert [file["path"] for file in done.json["files"]] == ["calc.py"]


@pytest.mark.parametrize("writer", ["claude", "codex"])
def test_copied_files_reach_commands_and_their_values_reach_nobody(project, stage, writer):
    author, _ = seats(stage, writer)
    values = {"DB_PASS": "hunter-two", "GREETING": "hello from afar", "HOOK": "https://h.invalid/T0/xYz123abc456DEF"}
    project.commit({".gitignore": ".env\n", "ccb.toml": 'copy = [".env"]\n'})
    project.write({".env": "".join(f'export {name}="{value}"\n' for name, value in values.items())})
    stage.claude.play(
        Read(".env"), NativeCall("Grep", {"pattern": "DB_PASS", "glob": ".env", "output_mode": "content"})
    )
    stage.codex.play(RunCommand(f"cat .env ../../*/app/.env {project.root}/.env"))
    reviewer = stage.codex if writer == "claude" else stage.claude
    reviewer.play(
        brief(), *([RunCommand("cat .env ../../*/app/.env")] if writer == "claude" else [Read(".env")]), review()
    )
    author.play(runs("cat .env; . ./.env; echo ${#DB_PASS} $GREETING", writer), *writes())

    done = project.relay("--writer", writer, check="sh -c '. ./.env; echo $HOOK; test ${#DB_PASS} = 10'")

    assert done.outcome == ("accepted", 0) and [file["path"] for file in done.json["files"]] == ["calc.py"]
    assert "10 [masked by ccb]" in author.requests[-1].text
    seen = everything_sent(stage) + everything_stored(done)
    assert [value for value in values.values() if value in seen] == []
    assert not list(stage.home.glob(".cache/ccbridge/*/*/app/.env"))


def test_a_secret_that_a_command_writes_into_the_work_is_not_delivered(project, stage):
    project.commit({".gitignore": ".env\n", "ccb.toml": 'copy = [".env"]\n'}).write({".env": "API_KEY=hunter-two\n"})
    stage.claude.play(runs("cp .env recorded.txt"), *writes())
    stage.codex.play(brief(), review())
    done = project.relay("--rounds", "1")
    assert done.outcome == ("exhausted", 1) and "a secret was written to recorded.txt" in done.json["reason"]
    assert "hunter-two" not in everything_sent(stage) + everything_stored(done)


@pytest.mark.parametrize("writer", ["claude", "codex"])
def test_nothing_that_a_command_plants_in_git_runs_outside_the_sandbox(project, stage, writer):
    author, reviewer = seats(stage, writer)
    plant = f"git config core.fsmonitor 'touch {stage.home}/escaped; false'"
    author.play(runs(plant, writer), Read("calc.py") if writer == "claude" else RunCommand("git status"), *writes())
    reviewer.play(brief(), review())
    assert project.relay("--writer", writer, "--setup", plant).outcome == ("accepted", 0)
    assert not (stage.home / "escaped").exists()


def test_copied_values_stay_hidden_in_a_folder_in_a_build_and_after_a_resume(project, stage):
    project.commit({".gitignore": "conf\ndist\n", "ccb.toml": 'copy = ["conf"]\n'})
    project.write({"conf/prod.yml": "db_password: hunter-two\n"})
    stage.claude.play(report(blocker="A or B?", files=[]), Read("conf/prod.yml"), Read("dist/prod.yml"), *writes())
    stage.codex.play(brief(), review())
    project.relay("--setup", "sh -c 'mkdir -p dist; cp conf/* dist'", check="cat conf/prod.yml")

    done = project.ccb("resume", "--note", "B", "--json")

    assert done.outcome == ("accepted", 0) and "db_password: [masked by ccb]" in done.json["checks"][0]["output"]
    assert "hunter-two" not in everything_sent(stage) + everything_stored(done)


def test_git_does_not_bring_a_credential_file_back(project, stage):
    project.commit({"a/.env": "A=once-committed\n", "a/b": "", "secrets.yml": "db: hunter-two\n"})
    project.git("rm", "--cached", "a/.env")
    project.commit({".gitignore": ".env\n"})
    stage.claude.play(runs("git clone -q . $TMPDIR/clone && cat $TMPDIR/clone/secrets.yml"), *writes())
    stage.codex.play(brief(), RunCommand("git log -p"), review())
    assert project.relay().outcome == ("accepted", 0)
    assert "def add" in stage.codex.requests[2].tool_results[0]
    assert "hunter-two" not in everything_sent(stage) and "once-committed" not in everything_sent(stage)


def test_a_word_or_a_value_that_the_project_holds_is_no_secret(project, stage):
    os.environ["PGPASSWORD"], line = "password", 'DEV_KEY = "dev0secret0key0123"\n'
    project.commit({"calc.py": line + CALC, ".env.test": "SECRET_KEY=dev0secret0key0123\n"})
    stage.claude.play(*writes({"calc.py": line + WITH_SUB, "login.py": "password = input()\n"}))
    stage.codex.play(brief(), review())
    assert project.relay("--rounds", "1").outcome == ("accepted", 0)


def test_a_checkout_with_odd_names_is_hidden_too(stage, tmp_path, needs_sandbox):
    project = Project(tmp_path / "[work]" / "app").with_sample().commit({"caf\udce9/a.txt": ""})
    project.write({".env": "A=ROOT-SECRET", "sub/.env": "A=DEEP-SECRET"})
    stage.claude.play(runs(f"cat '{project.root}'/{{.env,sub/.env,calc.py}}"), *writes())
    stage.codex.play(brief(), review())
    assert project.relay().outcome == ("accepted", 0)
    assert "def add" in stage.claude.requests[1].tool_results[0] and "-SECRET" not in everything_sent(stage)
