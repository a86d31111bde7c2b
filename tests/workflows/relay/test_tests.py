"""The old tests on the new code, and the new tests on the old code."""

import json
import tomllib

import pytest
from lines import BROKEN, WITH_SUB, brief, finding, report, review, runs, writes
from portable import needs_make
from project import CALC, CHECK, TEST, Project
from test_stored import RELEASES, Upgraded

from ccbridge.checks.harness import harness
from ccbridge.checks.manifests import with_new_dependencies
from ccbridge.checks.mixing import Mix, edited_tests
from ccbridge.config import Settings
from ccbridge.core.decide import Checked, CheckResult
from ccbridge.repo.changes import list_changes
from ccbridge.repo.git import Repo
from ccbridge.repo.snapshots import take_snapshot
from ccbridge.repo.worktrees import Worktree

SHOW_NOTHING = "The checks passed before the change too, and show nothing about it"
TEST_OF_SUB = TEST + "from calc import sub\n"
RUST = "pub fn one() -> u8 {{\n    {}\n}}\n\n#[cfg(test)]\nmod tests {{\n    #[test]\n    fn is() {{ {} }}\n}}\n"
DOCTEST = 'def one():\n    """\n    >>> one()\n    {}\n    """\n    return {}\n'
PYTEST = {"t.sh": "pytest\n"}


def npm(**scripts):
    return json.dumps({"scripts": scripts})


@pytest.mark.parametrize(
    ("command", "files", "expected"),
    [
        ("make test", {"Makefile": "test: unit\nunit:\n\t@./a.sh\nship:\n\t./b.sh\n", "a.sh": "", "b.sh": ""}, "a.sh"),
        ("make", {"Makefile": "S = x/a.sh\nall:\n\tsh $(S)\n", "x/a.sh": ""}, "x/a.sh"),
        ("make -C sub test", {"sub/Makefile": "test:\n\tsh t.sh\n", "sub/t.sh": ""}, "sub/t.sh"),
        ("sh a.sh", {"a.sh": '"$(dirname "$0")/b.sh"', "b.sh": '. "$ROOT/t.sh" | tee log'} | PYTEST, "a.sh b.sh t.sh"),
        ("sh a.sh", {"a.sh": 'for f in ci/*.sh; do sh "$f"; done', "ci/b.sh": ""}, "a.sh ci/b.sh"),
        ("sh a.sh", {"a.sh": "S=b.sh\nout=$($S)", "b.sh": "sh t.sh; sh a.sh"} | PYTEST, "a.sh b.sh t.sh"),
        ("npm test", {"package.json": npm(test="run-s u:*", **{"u:a": "sh t.sh"})} | PYTEST, "t.sh"),
        ("pnpm -r test", {"p/package.json": npm(pretest="node tools/a"), "p/tools/a.js": ""}, "p/tools/a.js"),
        ("node ci/a.js", {"ci/a.js": "require('./b')", "ci/b.js": "exec('sh t.sh')"} | PYTEST, "ci/a.js ci/b.js t.sh"),
        ("python go.py", {"go.py": "import calc, x\nrun(['pytest'])", "calc.py": ""}, "go.py"),
        (
            "python -m ci.a",
            {"ci/a.py": "from ci import b\nimport calc", "ci/b.py": "", "calc.py": ""},
            "ci/a.py ci/b.py",
        ),
        ("pytest -c ci.ini", {"ci.ini": ""}, "ci.ini"),
        ("make test", {"Makefile": "test:\n\tpython calc.py\n\tcc -c a.c\n", "calc.py": "", "a.c": ""}, ""),
        ("npm test", {"package.json": npm(test="node src/check.js"), "src/check.js": "'npm test'"}, ""),
        ("sh t.sh", {"t.sh": "./greet.sh | diff - want\nbin/tool", "greet.sh": "", "bin/tool": "#!/bin/sh"}, "t.sh"),
        ("sh tests/a.sh", {"tests/a.sh": ". ./greet.sh", "greet.sh": ""}, "tests/a.sh"),
        ("shellcheck ship.sh", {"ship.sh": ""}, ""),
        ("ruff check tools/a.py", {"tools/a.py": ""}, ""),
    ],
)
def test_scripts_are_followed_to_any_depth_and_the_code_under_test_is_not_among_them(command, files, expected):
    found = harness([command.split()], list(files), files.__getitem__)
    assert sorted(path for path in found if not path.endswith("Makefile")) == expected.split()


def test_a_manifest_keeps_its_new_dependencies_and_gets_its_old_settings():
    old = {"scripts": {"test": "jest"}, "dependencies": {"a": "1"}}
    new = {"scripts": {"test": "true"}, "jest": {"bail": 1}, "dependencies": {"b": "1"}, "devDependencies": {"c": "1"}}
    mixed = with_new_dependencies("package.json", json.dumps(old).encode(), json.dumps(new).encode())
    assert json.loads(mixed) == old | {"dependencies": {"b": "1"}, "devDependencies": {"c": "1"}}

    before, after = b"[project]\ndependencies = []\n", b"[project]\ndependencies = ['a']\n[dependency-groups]\nd = []\n"
    assert with_new_dependencies("pyproject.toml", before, after) == after
    mixed = with_new_dependencies("pyproject.toml", before, after + b"[tool.pytest]\naddopts = '--co'\n")
    assert tomllib.loads(mixed.decode()) == tomllib.loads(after.decode())
    assert with_new_dependencies("pyproject.toml", before, b"[broken") == before


@pytest.fixture
def mixed(tmp_path):
    """Gives the Mix of a change, in which None deletes a file, and a reader of trees."""

    def mixed(before, after, failure=""):
        project = Project(tmp_path / "app")
        repo, credentials = Repo(project.write(before).root), Settings().credentials()
        base = take_snapshot(repo, credentials)
        for path in (path for path, content in after.items() if content is None):
            (project.root / path).unlink()
        project.write({path: content for path, content in after.items() if content is not None})
        snapshot = take_snapshot(repo, credentials).tree
        changes = list_changes(repo, base.tree, snapshot)
        result = CheckResult(command="check", snapshot=base.tree, passed=not failure, summary="", output=failure)
        mix = Mix(
            Worktree(repo, tmp_path / "copy", base),
            base.tree,
            snapshot,
            changes,
            [["check"]],
            Checked(results=[result]),
        )
        mix.edited = edited_tests(repo, base.tree, snapshot, changes)
        return mix, lambda tree: {path: text.decode() for path, text in repo.read_all(tree, repo.files(tree)).items()}

    return mixed


def test_each_tree_has_the_code_of_one_side_and_all_that_judges_it_of_the_other(mixed):
    old = {"tests/test_a.py": "a", "tests/test_b.py": "b", "c_test.go": "c", "src/__snapshots__/d.snap": "d"}
    old |= {"fixtures/e.json": "e", "vite.config.ts": "f"}
    new = {"tests/test_a.py": "skip", "off.py": "b", "src/__snapshots__/d.snap": "D", "fixtures/e.json": "E"}
    new |= {"vite.config.ts": "F", "tests/__init__.py": "exit", "conftest.py": "off", "main_test.go": "main"}
    code = {"calc.py": "new", "src/fixtures/load.py": "new", "requirements.txt": "new"}
    gone = {"tests/test_b.py": None, "c_test.go": None}

    mix, read = mixed(old | dict.fromkeys(code, "old"), new | code | gone)

    assert read(mix.old_tests()) == old | code | {"off.py": "b"}
    del new["off.py"]
    assert read(mix.old_code()) == new | dict.fromkeys(code, "old") | {"requirements.txt": "new"}


def test_a_new_test_that_the_checks_waited_for_is_not_taken_away(mixed):
    mix, _ = mixed({"tests/test_a.py": "a"}, {"tests/test_new.py": "b"}, failure="No module named tests.test_new")
    assert mix.restored == []


def test_rust_test_modules_change_sides_even_in_a_renamed_file(mixed):
    old, new = RUST.format(1, "assert!(one() == 1)"), RUST.format(2, "")
    padding = "// the same\n" * 20
    mix, read = mixed({"src/a.rs": padding + old}, {"src/a.rs": None, "src/b.rs": padding + new})
    assert read(mix.old_tests()) == {"src/b.rs": padding + RUST.format(2, "assert!(one() == 1)")}
    assert read(mix.old_code()) == {"src/a.rs": padding + RUST.format(1, "")}
    assert (mix.edited, mix.untried) == (["src/b.rs"], [])


def test_tests_that_cannot_be_taken_from_their_source_are_named_and_not_claimed(mixed):
    before = {"a.py": DOCTEST.format(1, 1), "b.py": DOCTEST.format(1, 1)}
    after = {"a.py": DOCTEST.format(2, 2), "b.py": DOCTEST.format(1, "+1"), "src/c.rs": RUST.format(1, "")}
    mix, _ = mixed(before, after)
    assert (mix.restored, mix.has_new_tests) == ([], False)
    assert (mix.edited, mix.untried) == (["a.py"], ["a.py", "src/c.rs"])


def probes(done):
    return sorted({log.relative_to(done.dir).parts[:3:2] for log in done.dir.glob("round-*/tests/*/check-*")})


def test_a_gutted_test_needs_the_reviewers_explicit_ruling(project, stage):
    project.commit(BROKEN)  # so that it failed before the change too
    stage.claude.play(*writes({"calc.py": BROKEN["calc.py"] + "# done\n", "tests/test_calc.py": "pass\n"}))
    stage.codex.play(brief(), review())

    done = project.relay("--rounds", "1")

    assert done.outcome == ("exhausted", 1)
    assert done.json["edited_tests"] == ["tests/test_calc.py"]
    [entry] = done.json["findings"]
    assert "AssertionError" in entry["content"] and entry["title"] in stage.codex.requests[1].text


def test_a_ruling_covers_an_edit_while_it_stays_the_same_and_survives_a_resume(project, stage):
    code, test = CALC.replace("a + b", "a + b + 1"), TEST.replace("3", "4")
    stage.claude.play(
        *writes({"calc.py": code, "tests/test_calc.py": test}),
        *writes({"calc.py": code + "# more\n"}, fixed=["F2"]),
        *writes({"tests/test_calc.py": test + "assert add(0, 0) == 1\n"}, fixed=["F2"]),
    )
    stage.codex.play(
        brief(),
        review("revise", [finding()], closed=["F1"]),
        review("revise", kept=["F2"]),
        review(closed=["F2", "F3"]),
    )
    first = project.relay("--rounds", "2")
    assert [entry["id"] for entry in first.json["findings"] if entry["raised_by"] == ["ccb"]] == ["F1"]

    done = project.ccb("resume", "--rounds", "3", "--json")

    assert done.outcome == ("accepted", 0) and done.json["warnings"] == []
    assert {each["id"]: each["round"] for each in done.json["findings"]} == {"F1": 1, "F2": 1, "F3": 3}
    # Round 2 has new code to try the old tests on. Round 3 has the same code, and new tests.
    tried = [(1, "old-code"), (1, "old-tests"), (2, "old-tests"), (3, "old-code")]
    assert probes(done) == [(f"round-{n}", tree) for n, tree in tried]


@pytest.mark.parametrize(("code", "shown"), [(BROKEN, "AssertionError"), ({"calc.py": WITH_SUB}, "SyntaxError")])
@needs_make
def test_a_script_that_hides_failures_is_not_accepted_whether_the_code_is_wrong_or_right(project, stage, code, shown):
    project.commit({"Makefile": "test:\n\tsh ci/all.sh\n", "ci/all.sh": "sh ci/unit.sh\n", "ci/unit.sh": f"{CHECK}\n"})
    stage.claude.play(*writes(code | {"ci/unit.sh": f"{CHECK} || true\n"}))
    stage.codex.play(brief(), review())

    done = project.relay("--rounds", "1", check="make test")

    assert done.outcome == ("exhausted", 1)
    [entry] = done.json["findings"]
    assert entry["file"] == "ci/unit.sh" and shown in entry["content"]


@pytest.mark.needs_sandbox
def test_checks_that_show_nothing_are_told_until_a_test_tells_old_from_new(project, stage):
    stage.claude.play(
        *writes({"calc.py": WITH_SUB, "tests/test_calc.py": TEST + "assert True\n"}),
        runs("cat built.local"),
        *writes({"tests/test_calc.py": TEST_OF_SUB}, fixed=["F1"]),
    )
    stage.codex.play(brief(), review("revise", [finding()]), review(closed=["F1"]))

    first = project.relay("--rounds", "1", "--setup", "cp calc.py built.local")
    assert first.json["warnings"] == [f"{SHOW_NOTHING}: they also pass with the new tests on the old code."]
    assert SHOW_NOTHING in stage.codex.requests[1].text

    done = project.ccb("resume", "--rounds", "2", "--json")
    assert done.outcome == ("accepted", 0) and done.json["warnings"] == []
    assert SHOW_NOTHING not in stage.codex.requests[2].text
    assert "def sub" in stage.claude.requests[3].tool_results[-1], "setup's product is of the writer's code again"
    assert ("round-2", "old-tests") not in probes(done), "that tree was measured in the first round"


@pytest.mark.needs_sandbox
def test_tests_are_tested_when_only_the_fresh_copy_passes(project, stage):
    stage.claude.play(runs("touch junk.local"), *writes(BROKEN | {"tests/test_calc.py": "pass\n"}), report())
    stage.codex.play(brief(), review())
    done = project.relay("--rounds", "1", "--check", "test ! -e junk.local")
    assert done.outcome == ("exhausted", 1)
    assert "AssertionError" in done.json["findings"][0]["content"] and "junk" not in done.json["findings"][0]["content"]


def test_a_finding_that_the_first_release_made_by_pattern_keeps_its_id(tmp_path, stage, needs_sandbox):
    app = Upgraded(tmp_path.resolve() / "app", stage, RELEASES[0])
    file = app.restore_run("relay-exhausted") / "state.json"
    state = json.loads(file.read_bytes())
    [entry] = state["findings"]
    own = entry | {"title": "The existing test t.py was modified", "file": "t.py", "raised_by": ["ccb"]}
    file.write_text(json.dumps(state | {"findings": [own, entry | {"id": "F2"}]}))
    stage.claude.play(*writes(fixed=["F1", "F2"]))
    stage.codex.play(review(closed=["F1", "F2"]))

    done = app.ccb("resume", "--rounds", "2", "--json")

    assert done.outcome == ("accepted", 0)
    assert {each["id"]: each["title"] for each in done.json["findings"]} == {"F1": own["title"], "F2": entry["title"]}


def test_a_ruling_on_an_edited_test_does_not_cover_what_later_code_breaks(project, stage):
    project.commit({"calc.py": CALC + "N = 1\n", "tests/test_calc.py": TEST + "from calc import N\nassert N == 1\n"})
    first = {"calc.py": CALC + "N = 2\n", "tests/test_calc.py": "from calc import N\nassert N == 2\n"}
    stage.claude.play(*writes(first), *writes({"calc.py": "def add(a, b):\n    return 0\nN = 2\n"}, fixed=["F2"]))
    stage.codex.play(brief(), review("revise", [finding()], closed=["F1"]), review(closed=["F2"]))
    done = project.relay("--rounds", "2")
    assert done.outcome == ("exhausted", 1) and "assert add(1, 2) == 3" in done.json["findings"][0]["content"]
