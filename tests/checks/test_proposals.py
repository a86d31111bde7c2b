"""With no checks set, ccb proposes some from the project's files, and saves them only when the user accepts."""

import json
import os
import shlex
import tomllib

import pytest
from lines import brief, review, writes
from portable import WINDOWS, needs_posix
from project import CHECK, Project, finish

from ccbridge.checks.proposals import Proposal, propose
from ccbridge.checks.shell import parse_command
from ccbridge.cli.offer import save
from ccbridge.system.spelling import argv_in_folder, split_command

CI = ".github/workflows/ci.yml"
VENV, PIP = "python3 -m venv .venv", ".venv/bin/python -m pip install"
NPM_INSTALL = "npm install --no-package-lock"
PYPROJECT = '[project]\nname = "x"\n[project.optional-dependencies]\ntest = ["pytest"]\ndocs = []\n'
MAKEFILE = {"Makefile": f"test:\n\t{CHECK.replace('python', 'python3')}\n"}


def package(**scripts):
    return json.dumps({"scripts": scripts})


def workflow(*steps, on="push", name="test", **job):
    steps = [{"run": step} if isinstance(step, str) else step for step in steps]
    return json.dumps({"on": on, "jobs": {name: {"steps": steps, **job}}})


def as_on_linux(command):
    if not WINDOWS:
        return command
    argv = split_command(command.replace("python -m venv", "python3 -m venv").replace(".venv/Scripts/", ".venv/bin/"))
    return shlex.join(argv_in_folder(argv[2], argv[3:], "linux") if argv[:2] == ["env", "-C"] else argv)


@pytest.fixture
def proposed(tmp_path):
    def proposed(files):
        proposal = propose(Project(tmp_path).write(files).root)
        for command in proposal.setup + proposal.checks:
            parse_command(command)
        return list(map(as_on_linux, proposal.setup)), list(map(as_on_linux, proposal.checks))

    return proposed


JEST = {"package.json": package(test="jest")}
MEMBER = {"packages/a/package.json": package(test="jest", lint="eslint --fix")}
PROJECTS = {
    "nothing": ({}, [], []),
    "npm": (JEST | {"package-lock.json": ""}, ["npm ci"], ["npm test"]),
    "npm init": ({"package.json": package(test='echo "Error: no test specified" && exit 1')}, [NPM_INSTALL], []),
    "yarn 1": (JEST | {"yarn.lock": ""}, ["yarn install --frozen-lockfile"], ["yarn test"]),
    "yarn 4": (JEST | {"yarn.lock": "\n__metadata:"}, ["yarn install --immutable"], ["yarn test"]),
    "bun": (JEST | {"bun.lock": ""}, ["bun install --frozen-lockfile"], ["bun run test"]),
    "a script that another runs": (
        {"package.json": package(test="npm run lint && jest", lint="eslint .", build="vite build")},
        [NPM_INSTALL],
        ["npm run build", "npm test"],
    ),
    "pnpm workspace": (
        MEMBER | {"package.json": "{}", "pnpm-lock.yaml": "", "pnpm-workspace.yaml": "packages:\n- packages/**"},
        ["pnpm install --frozen-lockfile"],
        ["pnpm -r run test"],
    ),
    "npm workspace": (
        MEMBER | {"package.json": '{"workspaces": ["packages/*"]}', "package-lock.json": ""},
        ["npm ci"],
        ["npm run test --workspaces --if-present"],
    ),
    "venv": ({"pyproject.toml": PYPROJECT}, [VENV, f"{PIP} -e '.[test]' pytest"], ["pytest"]),
    "uv": ({"pyproject.toml": PYPROJECT, "uv.lock": ""}, ["uv sync --extra test"], ["uv run pytest"]),
    "uv workspace": (
        {"pyproject.toml": "[tool.uv.workspace]", "packages/a/pyproject.toml": PYPROJECT},
        ["uv sync --all-packages"],
        ["uv run pytest"],
    ),
    "pdm": ({"pyproject.toml": PYPROJECT, "pdm.lock": ""}, ["pdm install --group test"], ["pdm run pytest"]),
    "poetry": (
        {"pyproject.toml": "[tool.poetry.group.dev.dependencies]\npytest = '*'"},
        ["POETRY_VIRTUALENVS_IN_PROJECT=true poetry install"],
        ["poetry run pytest"],
    ),
    "ruff set to fix": (
        {"pyproject.toml": "[tool.ruff]\nfix = true", "Makefile": "lint:\n\truff check ."},
        [VENV, f"{PIP} ruff"],
        ["ruff check --no-fix"],
    ),
    "cargo": ({"Cargo.toml": "[workspace]"}, [], ["cargo test --workspace"]),
    "go": ({"go.mod": ""}, [], ["go test ./...", "go vet ./..."]),
    "make": ({"go.mod": "", "Makefile": "GO ?= go\ntest:\n\t$(GO) test ./...\n"}, [], ["make test"]),
    "just": ({"justfile": "test *args='':\n  cargo test {{args}}\n"}, [], ["just test"]),
    "two parts": (
        {"web/package.json": package(test="jest"), "web/package-lock.json": "", "my api/Cargo.toml": ""},
        ["npm --prefix web ci"],
        ["npm --prefix web test", "sh -c 'cd '\"'\"'my api'\"'\"' && cargo test'"],
    ),
    "CI comes first": (
        {"package.json": package(test="jest", lint="eslint", ci="jest --ci"), CI: workflow("npm i", "npm run ci")},
        [NPM_INSTALL],
        ["npm run ci"],
    ),
    "CI without tests": (
        {"Cargo.toml": "", CI: "on: [pull_request]\njobs:\n  a:\n    steps:\n    - run: cargo fmt --check\n"},
        [],
        ["cargo fmt --check", "cargo test"],
    ),
    "CI's pip": (
        {
            "setup.py": "",
            CI: workflow(
                "sudo apt-get install -y x\npip install -U pip # new\npip install \\\n --index-url url '.[all]' 'a>=1'",
                {"run": "pytest -x && pytest -y", "env": {"MODE": "test", "KEY": "${{ secrets.KEY }}"}},
            ),
        },
        [VENV, f"{PIP} -e '.[all]' 'a>=1'"],
        ["MODE=test pytest -x"],
    ),
    "a CI job whose install is out of sight": (
        {
            "setup.py": "",
            "requirements-dev.txt": "",
            CI: workflow("make", "pytest"),
            ".github/workflows/types.yml": workflow("pip install pip==26 -e . mypy", "mypy x"),
        },
        [VENV, f"{PIP} -r requirements-dev.txt -e . mypy pytest"],
        ["pytest", "mypy x"],
    ),
    "CI's folder": (
        {
            "api/pyproject.toml": "",
            "api/uv.lock": "",
            CI: workflow("uv sync --python 3.9 --group qa", "pytest", defaults={"run": {"working-directory": "api"}}),
        },
        ["uv --directory api sync --group qa"],
        ["uv --directory api run pytest"],
    ),
}


@pytest.mark.parametrize(("files", "setup", "checks"), PROJECTS.values(), ids=PROJECTS)
def test_each_kind_of_project_gets_its_own_commands(proposed, files, setup, checks):
    assert proposed(files) == (setup, checks)


@pytest.mark.parametrize(
    "text",
    [
        workflow("cargo test", on="release"),
        workflow("cargo test", on={"push": {"tags": ["v*"]}}),
        workflow("cargo test", name="publish"),
        workflow("cargo test", services={"db": {}}),
        workflow("cargo test", **{"runs-on": "windows-latest"}),
        workflow("docker compose up -d", "cargo test"),
        workflow("cargo test ${{ matrix.flags }}"),
        workflow("cargo test | tee log"),
        workflow("pytest tests/*.py"),
        workflow("if true; then\ncargo test\nfi"),
        workflow("cd $DIR\ncargo test"),
        workflow("cargo test \x1b[2J"),
        workflow("cargo test '\u202e'"),
        workflow({"run": "cargo test", "continue-on-error": True}),
        workflow({"run": "cargo test", "working-directory": ".."}),
        workflow({"run": "cargo test", "working-directory": "a\0"}),
        workflow({"run": ["cargo test"]}, 1, None),
        "on: push\njobs: [a]",
        "on: push\njobs: {a: b}",
        "on: [",
        pytest.param("[" * 5000, id="deep"),
        b"\xff\xfe",
    ],
)
def test_ci_steps_that_cannot_run_here_are_left_out(proposed, text):
    assert proposed({CI: text}) == ([], [])


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        *((line, False) for line in ("eslint . --fix", "prettier -w .", "biome check --write", "gofmt -s -w .")),
        *((line, False) for line in ("cargo fmt --all", "ruff format", "black . && flake8", "pre-commit run -a")),
        *((line, False) for line in ("jest -u", "vitest --update", "pytest --snapshot-update", "jest --watchAll")),
        *((line, False) for line in ("npm run fix", "run-s f*", "make style", "sh fix.sh", "python fix.py")),
        *((line, True) for line in ("cargo fmt -- --check", "ruff format --diff", "black --check .", "make look")),
        *((line, True) for line in ("jest --watchAll=false", "eslint --fix-dry-run", "eslint fix.py", "npm run lint")),
        ("eslint . || echo 'try --fix'", True),
    ],
)
def test_what_rewrites_files_or_never_ends_is_left_out(proposed, line, kept):
    files = {
        "package.json": package(lint=line, fix="eslint --fix"),
        "Makefile": "FLAGS = --fix\nstyle: look tidy\ntidy:\n\t@ruff check $(FLAGS)\nlook:\n\truff check # no --fix\n",
        "fix.sh": "venv/bin/isort .",
        "fix.py": 'run([\n  "ruff",\n  "format",\n])',
    }
    assert proposed(files)[1] == (["npm run lint"] if kept else [])


def test_a_lock_file_counts_only_if_the_copy_has_it(tmp_path):
    app = Project(tmp_path).with_sample().commit(JEST | {"package-lock.json": "", ".gitignore": "*-lock.json"})
    assert propose(app.root).setup[0] == NPM_INSTALL
    app.git("add", "-f", "package-lock.json")
    assert propose(app.root).setup[0] == "npm ci"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# why\n[codex]\nmodel = 'x'", "checks = [\"a\"]\n# why\n[codex]\nmodel = 'x'"),
        ("rounds = 2\nchecks = []  # later\n", 'rounds = 2\nchecks = ["a"]  # later\n'),
        ("\ufeffrounds = 2\r\n", '\ufeffchecks = ["a"]\r\nrounds = 2\r\n'),
    ],
)
def test_saving_keeps_the_rest_of_the_file(tmp_path, before, after):
    app = Project(tmp_path).write({"ccb.toml": before})
    save(tmp_path / "ccb.toml", Proposal([], ["a"], []))
    assert app.read("ccb.toml") == after


def in_terminal(project, keys, *arguments):
    """The result, with what the terminal showed as its stderr."""
    ours, theirs = os.openpty()
    with open(ours, "r+b", buffering=0) as terminal:
        child = project.start(*arguments, stdin=theirs, stderr=theirs)
        os.close(theirs)
        terminal.write(keys.encode())
        shown = b""
        try:
            while part := terminal.read(4096):
                shown += part
        except OSError:  # Linux's way of saying that the other end is closed
            pass
    done = finish(child, None)
    done.err = shown.decode()
    return done


@needs_posix
def test_enter_saves_the_proposal_and_the_relay_goes_on(project, stage):
    project.commit(MAKEFILE)
    stage.claude.play(*writes())
    stage.codex.play(brief(), review())

    done = in_terminal(project, "\n", "relay", "Add sub")

    assert done.code == 0, done.err
    assert 'checks = ["make test"]' in done.err
    assert "make test: passed" in done.err
    assert project.read("ccb.toml") == 'checks = ["make test"]\n'


@needs_posix
@pytest.mark.parametrize(("keys", "flags"), [("n\n", []), ("\x04", []), ("\n", ["--json"])])
def test_without_a_yes_nothing_is_saved_or_run(project, stage, keys, flags):
    before = project.commit(MAKEFILE).fingerprint()
    assert in_terminal(project, keys, "codify", "Add sub", *flags).code == 2
    assert project.fingerprint() == before
    assert stage.claude.requests + stage.codex.requests == []


@pytest.mark.parametrize(
    ("settings", "flags", "setup"),
    [("", [], {"setup": [NPM_INSTALL]}), ("setup = []", [], {}), ("", ["--setup", "true"], {})],
)
def test_elsewhere_the_error_holds_the_lines_to_save(tmp_path, settings, flags, setup):
    app = Project(tmp_path).write(JEST | {"ccb.toml": settings})
    done = app.ccb("relay", "Add sub", *flags, stdin="\n")
    assert done.code == 2
    assert tomllib.loads(done.err.partition("\n")[2]) == setup | {"checks": ["npm test"]}
    assert app.read("ccb.toml") == settings


@needs_posix
def test_init_prints_the_lines_and_in_a_terminal_offers_them_once(tmp_path):
    app = (
        Project(tmp_path).with_sample().commit({".github/workflows/\x1b]0;x\x07.yml": workflow("make test")} | MAKEFILE)
    )
    printed = app.ccb("init").out
    assert '\nchecks = ["make test"]\n' in printed
    assert not (app.root / "ccb.toml").exists()
    shown = in_terminal(app, "\n", "init").err
    assert "\x1b" not in printed + shown
    assert app.read("ccb.toml") == 'checks = ["make test"]\n'
    assert "[Y/n]" not in in_terminal(app, "\n", "init").err


def test_what_is_left_out_is_named(tmp_path):
    steps = [{"uses": "actions-rs/cargo@v1", "with": {"command": "test"}}, {"run": "python devtools/lint.py"}]
    ci = json.dumps({"on": "push", "jobs": {"test": {"steps": steps}}})
    proposal = propose(Project(tmp_path).write({"Cargo.toml": "", ".github/workflows/ci.yml": ci}).root)
    assert (proposal.checks, proposal.sources) == (["cargo test"], [".github/workflows/ci.yml"])
    assert proposal.shown.endswith("fail here: python devtools/lint.py")
