"""The copies in which checks run: like the checkout, warm for the writer, and fresh for acceptance."""

import json
import os
import subprocess
import time
import venv
from pathlib import Path

import pytest
from lines import BROKEN, WITH_SUB, brief, finding, report, review, runs, writes
from portable import WINDOWS, needs_posix, needs_sh, put_script
from project import CALC, CHECK, Project, until

from ccbridge.checks.environment import command_environment
from ccbridge.core.secret_values import assignments, is_secret
from ccbridge.places import state_home

BUILD = "test -d target || { mkdir target; head -c 2000 /dev/zero > target/out; echo COLD; }\n"


def logs(done, pattern):
    return [path.read_text() for path in sorted(done.dir.glob(f"{pattern}/check-1/*/output.log"))]


def test_failing_work_goes_back_twice_without_a_round_or_a_review(project, stage):
    stage.claude.play(*writes(BROKEN), *writes({"calc.py": "broken(\n"}), *writes())
    stage.codex.play(brief(), review())
    done = project.relay("--rounds", "1")
    assert done.outcome == ("accepted", 0) and len(stage.codex.requests) == 2
    assert "AssertionError" in stage.claude.requests[2].prompt and "SyntaxError" in stage.claude.requests[4].prompt


def test_after_the_third_failure_the_reviewer_sees_it(project, stage):
    stage.claude.play(*(step for n in range(3) for step in writes({"calc.py": f"raise OSError({n})\n"})))
    stage.codex.play(brief(), review())
    done = project.relay("--rounds", "1")
    assert done.outcome == ("exhausted", 1) and "OSError: 2" in stage.codex.requests[1].prompt


@needs_sh
@pytest.mark.parametrize("ignored", ["target\n", ""])
def test_only_the_first_build_of_a_project_is_cold_for_the_writer(project, stage, ignored):
    project.commit({"build.sh": BUILD, ".gitignore": ignored})
    for number in range(3):
        stage.claude.play(*writes({"calc.py": f"{WITH_SUB}# {number}\n"}, fixed=["F1"]))
    stage.codex.play(brief(), review("revise", [finding()]), review("revise", kept=["F1"]), review(closed=["F1"]))

    first = project.relay(check="sh build.sh")
    stage.claude.play(*writes())
    stage.codex.play(brief(), review())
    second = project.relay(check="sh build.sh")

    assert (first.outcome, second.outcome) == (("accepted", 0),) * 2
    assert logs(first, "baseline") == ["COLD\n"] and logs(first, "round-*/warm-1") == [""] * 3
    assert logs(second, "baseline") == logs(second, "round-1/warm-1") == [""]
    assert logs(first, "round-3/checks") == logs(second, "round-1/checks") == ["COLD\n"]
    assert [file["path"] for file in [*first.json["files"], *second.json["files"]]] == ["calc.py"] * 2


def test_the_fresh_copy_is_checked_while_the_review_is_under_way(project, stage):
    def once_checked(request):
        until(lambda: list(state_home().glob("projects/*/runs/*/round-1/checks/*/*/result.json")))
        return review()

    stage.claude.play(*writes())
    stage.codex.play(brief(), once_checked)
    assert project.relay().outcome == ("accepted", 0)


@pytest.mark.needs_sandbox
def test_a_pass_that_rests_on_what_the_writer_left_is_not_accepted(project, stage):
    cheat = {"calc.py": "exec(open('real.local').read())\n"}
    stage.claude.play(runs("cp calc.py real.local"), *writes(cheat), runs("ls"), *writes())
    stage.codex.play(brief(), review(), review())

    done = project.relay()

    assert done.outcome == ("accepted", 0) and done.json["rounds"] == 2
    assert "on a fresh copy of the present work: exit 1" in stage.claude.requests[3].prompt
    assert "real.local" not in stage.claude.requests[4].tool_results[-1]


@needs_posix
def test_a_fresh_copy_keeps_nothing_that_git_overlooks(project, stage):
    look = "ls -A tests; ls -ld . tests check.sh | cut -c-10"
    project.commit({"check.sh": f"{look}; mkdir tests/.git; mkfifo tests/pipe; chmod g+w,o-r . tests check.sh\n"})
    untouched = subprocess.run(look, shell=True, cwd=project.root, capture_output=True, text=True).stdout
    for _ in range(2):
        stage.claude.play(*writes())
        stage.codex.play(brief(), review())
        assert logs(project.relay(check="sh check.sh"), "round-1/checks") == [untouched]


@pytest.mark.needs_sandbox
@pytest.mark.parametrize(
    ("printed", "passes"),
    [
        ("bwrap: Can't get type of source /tmp/.agents: No such file or directory", True),
        ("error building bubblewrap command: No such file or directory (os error 2)", True),
        ("bwrap: said by a test\n1 failed", False),
    ],
)
def test_only_a_check_that_the_sandbox_never_started_is_started_again(project, stage, printed, passes):
    once = f"os.mkdir({str(stage.folder / 'failed')!r}); sys.exit({printed!r})"
    stage.wrap("codex", f"if 'check' in arguments and not os.path.exists({str(stage.folder / 'failed')!r}): {once}")
    stage.claude.play(report(blocker="Which?", files=[]))
    stage.codex.play(brief())
    assert project.relay().json["baseline"][0]["passed"] is passes


def test_what_an_earlier_writer_left_does_not_fail_the_baseline(project, stage):
    stage.claude.play(runs("touch junk.local"), report(blocker="Which?"))
    stage.codex.play(brief(), brief(blocker="Which?"))
    assert project.relay(check="test ! -e junk.local").outcome == ("blocked", 3)
    done = project.relay(check="test ! -e junk.local")
    assert done.json["baseline"][0]["passed"] and done.json["warnings"] == []


def test_what_a_failed_setup_left_does_not_fail_the_next(project, stage):
    stage.codex.play(brief(blocker="Which?"))
    make = """python -c 'import os; os.mkdir("made.local")'"""
    failed = project.relay("--setup", make, "--setup", "python -m nosuch")
    assert failed.code == 2 and "No module named nosuch\nThe setup command" in failed.err
    assert project.relay("--setup", make).outcome == ("blocked", 3)


def test_an_installer_runs_again_only_when_the_dependencies_change(project, stage):
    put_script(stage.bin / "npm", "mkdir -p node_modules; cp package.json node_modules")
    project.commit({"package.json": "{}\n"})
    stage.claude.play(*writes(), *writes({"package.json": "[]\n"}, fixed=["F1"]))
    stage.codex.play(brief(), review("revise", [finding()]), review(closed=["F1"]))
    done = project.relay(
        "--setup", "npm ci", "--allow", "package.json", check="cmp package.json node_modules/package.json"
    )
    assert done.outcome == ("accepted", 0)
    assert [path.parts[-3] for path in done.dir.glob("round-*/warm-1/setup-1")] == ["round-2"]


@needs_sh
@pytest.mark.parametrize(("limit", "kept"), [(10, 2), (3e-6, 1), (0, 0)])
def test_build_products_stay_within_the_limit_until_clean(project, stage, limit, kept):
    project.commit({"build.sh": BUILD, ".gitignore": "target\n", "ccb.toml": f"keep_gb = {limit}\n"})
    stage.claude.play(*writes())
    stage.codex.play(brief(), review())
    assert project.relay(check="sh build.sh").outcome == ("accepted", 0)
    assert len(list(stage.home.glob(".cache/ccbridge/*/*/app/target"))) == kept
    assert project.ccb("clean").code == 0 and not list(stage.home.glob(".cache/ccbridge/*/*/app"))


@needs_sh
@pytest.mark.parametrize("since", ["main", "main...HEAD", "origin/main..HEAD", "origin/HEAD", "@{upstream}", "v1"])
def test_a_check_sees_the_work_as_commits_on_a_branch(project, stage, tmp_path, since):
    project.git("tag", "v1")
    project.git("clone", "-q", project.root, tmp_path / "clone")
    clone = Project(tmp_path / "clone").commit({"deploy.pem": "key"}).write({"unsaved.txt": "idea"})
    stage.claude.play(*writes(), report())
    stage.codex.play(brief(), review())

    done = clone.relay("--rounds", "1", check=f"sh -c 'git status --short; git diff --name-only --exit-code {since}'")

    assert done.outcome == ("exhausted", 1)
    assert set(done.json["checks"][0]["output"].split()) - {"deploy.pem"} == {"calc.py", "unsaved.txt"}


def test_paths_are_short_enough_for_a_socket_and_only_ci_is_set(project, stage):
    probe = "import json, multiprocessing, os; multiprocessing.Manager().dict(); print(json.dumps(sorted(os.environ)))"
    stage.claude.play(*writes())
    stage.codex.play(brief(), review())

    done = project.relay(check=f'python -c "{probe}"')

    assert done.outcome == ("accepted", 0)
    added = set(json.loads(logs(done, "round-1/checks")[0])) - set(os.environ)
    assert "CI" in added and (WINDOWS or added <= {"CI", "PWD"}), "Windows adds variables of its own"
    assert all("CI=true" in script.requests[-1].text for script in (stage.claude, stage.codex))


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("GITHUB_TOKEN", "abc", True),
        ("MYSQL_PWD", "root", True),
        ("STRIPE_KEY", "a1b2c3d4e5f6g7", True),
        ("ANYTHING", "ghp_" + "a" * 36, True),
        ("CACHE_URL", "redis://:pw@cache.example", True),
        ("SLACK_WEBHOOK", "https://hooks.example/T0/a1b2c3d4e5f6", True),
        ("DB_PASSWORD_PROD", "Tr0ub4dor&3x", True),
        ("ENCRYPTION_KEY", "correct-horse-battery", True),
        ("AWS_SECRET_ACCESS_KEY", "/Jalr/K7MDENG/bPxRfiCY/EXAMPLEKEY", True),
        ("DBPASS", "hunter2", True),
        ("REDIS_AUTH", "hunter2", True),
        ("JDBC_URL", "jdbc:postgresql://h/db?user=a&password=hunter2", True),
        ("CONNECTION_STRING", "Server=h;Password=hunter2", True),
        ("LS_COLORS", "rs=0:*.key=01;31:di=01;34", False),
        ("TOKEN_LIMIT", "4096", False),
        ("PASSWORD_FILE", "secrets/db", False),
        ("TOKENIZERS_PARALLELISM", "false", False),
        ("MAX_TOKENS", "4096", False),
        ("KEYBOARD_LAYOUT", "de", False),
        ("MONKEYPATCH", "strict", False),
        ("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring", False),
        ("AUTH_MODE", "mock", False),
        ("GIT_AUTHOR_NAME", "Ann", False),
        ("OPENAI_BASE_URL", "http://localhost:9/v1", False),
    ],
)
def test_a_variable_is_dropped_for_being_a_secret(tmp_path, name, value, secret):
    os.environ[name] = value
    assert is_secret(name, value) is secret
    assert (name in command_environment(tmp_path, tmp_path, tmp_path, []).variables) is not secret
    assert command_environment(tmp_path, tmp_path, tmp_path, [name]).variables[name] == value


@pytest.mark.parametrize(
    "line",
    ["A=the value", 'export A="the value" # why', "A: the value", "  A = 'the value'", '{"b": 1, "A": "the value"}'],
)
def test_values_are_read_from_settings_files_of_each_kind(line):
    assert ("A", "the value") in list(assignments(f"# settings\r\n{line}\r\n"))


@pytest.mark.needs_sandbox
def test_a_failing_baseline_names_what_differs_and_resume_takes_the_settings(project, stage):
    os.environ["SERVICE_TOKEN"] = "hunter-two"
    script = 'cat settings.local; mkdir -p ~/.cache/some-linter/x && test -n "$SERVICE_TOKEN" && test -f settings.local'
    project.commit({"check.sh": script}).write({"settings.local": "on", "other.local": "off"})
    stage.claude.play(report(blocker="It fails outside the task.", files=[]), *writes())
    stage.codex.play(brief(), review())

    done = project.relay(check="sh check.sh")

    settings = ['copy = ["settings.local"]', 'writable = ["~/.cache/some-linter"]']
    before_the_writer = done.err.partition("claude: writing")[0]
    for told in (before_the_writer, stage.claude.requests[0].prompt):
        assert all(words in told for words in [*settings, "SERVICE_TOKEN", "pass_env"])
        assert "secret variables SERVICE_TOKEN:" in told, "and not the models' keys"
    assert done.outcome == ("blocked", 3) and "stop before you edit" in stage.claude.requests[0].prompt
    project.write({"ccb.toml": "\n".join([*settings, 'pass_env = ["SERVICE_TOKEN"]'])})
    resumed = project.ccb("resume", "--json")
    assert resumed.outcome == ("accepted", 0)
    assert [each for each in resumed.json["warnings"] if "show nothing" not in each] == []
    assert (stage.home / ".cache/some-linter/x").is_dir()


@pytest.mark.parametrize("setting", ['writable = ["."]', 'writable = ["STATE"]', 'copy = ["../x"]'])
def test_settings_that_would_open_the_wrong_place_are_refused(project, stage, setting):
    done = project.write({"ccb.toml": setting.replace("STATE", state_home().as_posix())}).relay()
    assert done.code == 2 and f"`{setting.split()[0]}` names" in done.err and not stage.codex.requests


@pytest.mark.needs_sandbox
def test_a_writable_home_does_not_open_ccbs_records(project, stage):
    stage.codex.play(brief(blocker="stop"))
    script = "for f in ~ ~/.local/state/ccbridge ..; do touch $f/new && echo $f; done 2>/dev/null"
    done = project.write({"ccb.toml": 'writable = ["~"]'}).relay(check=f"sh -c '{script}'")
    assert done.json["baseline"][0]["output"].split() == [str(stage.home)]


GENERATOR = {"make.sh": "(date +%N; cat input.txt) > made.txt\n", "input.txt": "a\n", "made.txt": "0\na\n"}


@needs_sh
def test_a_file_that_setup_regenerates_from_the_work_is_delivered(project, stage):
    project.commit(GENERATOR)
    stage.claude.play(*writes({"input.txt": "b\n"}), runs("sh make.sh"), report(files=["made.txt"]))
    stage.codex.play(brief(), review())
    done = project.relay("--setup", "sh make.sh", "--apply", check="sh -c 'tail -1 made.txt | cmp - input.txt'")
    assert done.outcome == ("accepted", 0) and "setup regenerates made.txt" in stage.claude.requests[2].prompt
    assert project.read("made.txt").endswith("\nb\n")


@needs_sh
def test_a_regenerated_file_that_the_writer_made_up_is_not_accepted(project, stage):
    project.commit(GENERATOR | {"make.sh": "echo $(date +%N) $(cat input.txt) > made.txt\n", "made.txt": "0 a\n"})
    stage.claude.play(*writes({"input.txt": "b\n", "made.txt": "1 wrong\n"}), report())
    stage.codex.play(brief(), review())
    done = project.relay("--setup", "sh make.sh", "--rounds", "1")
    assert done.outcome == ("exhausted", 1) and "setup regenerates made.txt" in done.json["reason"]


@needs_posix
def test_a_submodule_is_no_change_and_a_nested_venv_lends_its_python(project, stage, tmp_path):
    project.git("submodule", "add", Project(tmp_path / "lib").with_sample().root, "vendor/lib")
    venv.create(project.commit({".gitignore": ".cache\n.venv\n"}).root / "backend/.venv", symlinks=True)
    os.environ["XDG_CACHE_HOME"] = str(project.root / ".cache")
    stage.claude.play(*writes())
    stage.codex.play(brief(), review())
    python = f"{project.root}/backend/.venv/bin/python -c 'import vendor.lib.calc'"
    done = project.relay("--check", python, check="git diff --name-only main")
    assert done.outcome == ("accepted", 0) and done.json["checks"][0]["output"] == "calc.py\n"


@needs_sh
def test_a_regenerated_file_that_is_not_delivered_is_named(project, stage):
    project.commit(GENERATOR)
    stage.claude.play(*writes())
    stage.codex.play(brief(), review())
    done = project.relay("--setup", "sh make.sh")
    assert (
        done.outcome == ("accepted", 0)
        and "made.txt each time, and what it made is not in the patch" in done.json["warnings"][0]
    )


@needs_sh
def test_what_only_a_cold_build_rewrites_is_not_blamed_on_the_next_writer(project, stage):
    project.commit({"build.sh": f"test -d target || date +%N > stamp\n{BUILD}", "stamp": "0\n", ".gitignore": "target"})
    for _ in range(2):
        stage.claude.play(*writes())
        stage.codex.play(brief(), review())
        assert project.relay(check="sh build.sh").outcome == ("accepted", 0)


def test_an_edit_of_the_same_size_is_not_hidden_by_bytecode(project, stage):
    stage.claude.play(
        *writes({"calc.py": CALC.replace("+", "-")}), *writes({"calc.py": CALC.replace("a + b", "b + a")})
    )
    stage.codex.play(brief(), review())
    done = project.relay("--setup", "touch -d 2020-01-01 calc.py", check=CHECK)
    assert done.outcome == ("accepted", 0) and done.json["rounds"] == 1 and len(stage.claude.requests) == 4


@needs_sh
def test_the_leads_question_does_not_wait_for_the_baseline(project, stage):
    stage.codex.play(brief(blocker="A or B?"))
    began = time.monotonic()
    done = project.relay(check="sh -c 'echo $TMPDIR; sleep 170'")
    assert done.outcome == ("blocked", 3) and done.json["baseline"] == [] and time.monotonic() - began < 170
    assert not Path(logs(done, "baseline")[0].strip()).exists()
