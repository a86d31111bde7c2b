"""Agents get the rules that the user's own conversations would load, and nothing that a rule may not reach."""

import json
import re
from contextlib import chdir
from pathlib import Path

import pytest
from lines import WITH_SUB, brief, finding, review, writes
from portable import require_links
from project import Project

from ccbridge.agents.claude.instructions import imports, paths
from ccbridge.control.launch import prepare, preview
from ccbridge.repo.git import Repo
from ccbridge.workflows.ask.records import AskRequest
from ccbridge.workflows.review.records import ReviewRequest

EDIT = {"src/api/a.py": "x = 1\n"}


@pytest.fixture
def app(tmp_path):
    return Project(tmp_path / "app").with_sample()


def scoped(glob, text):
    return f'---\npaths:\n  - "{glob}"\n---\n{text}'


def put(project, files):
    """`-> target` is a link, None removes the file, and `~/` is the home."""
    for name, content in files.items():
        file = project.root / Path(name).expanduser()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        if isinstance(content, str) and content.startswith("-> "):
            require_links()
            file.symlink_to(Path(content[3:]).expanduser())
        elif content is not None:
            project.write({file: content})
    return project


def rules(app, request=None):
    """The marked words of the instructions, in order, and the warnings."""
    spec = prepare(Repo(app.root), request or ReviewRequest())
    return " ".join(re.findall(r"R_(\w+)", " ".join(each.text for each in spec.instructions))), " ".join(spec.warnings)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("See @a.md. And **@b/c.md**, @d.md#top, @e\\ f.md", ["a.md", "b/c.md", "d.md", "e f.md"]),
        ("`@a.md` ``x ` @b.md`` <!-- @c.md --> me@d.md", []),
        ("````\n```\n@a.md\n````\n~~~\n@b.md\n~~~\n\n    @c.md\n\n@d.md\n- x\n\n    @e.md", ["d.md", "e.md"]),
    ],
)
def test_imports_are_read_from_prose_only(text, expected):
    assert imports(text) == expected


@pytest.mark.parametrize(
    "value", [' "a/*.{x,y}, b"', " a/*.{x,y}, b", ' ["a/*.{x,y}", b]', "\n  - 'a/*.{x,y}' # why\n\n  - b"]
)
def test_paths_may_be_spelt_in_each_way(value):
    assert sorted(paths(f"---\npaths:{value}\nother: c\n---\nText")) == ["a/*.x", "a/*.y", "b"]


CASES = {
    "nested": (
        {"AGENTS.md": "R_root", "src/CLAUDE.md": "R_src", "src/api/AGENTS.md": "R_api", "web/AGENTS.md": "R_web"},
        {},
        "root src api",
        "",
    ),
    "override and fallback": (
        {"AGENTS.md": "R_no", "AGENTS.override.md": "R_over", "TEAM.md": "R_no", "src/TEAM.md": "R_team"},
        {"~/.codex/config.toml": "project_doc_fallback_filenames = ['TEAM.md']"},
        "over team",
        "",
    ),
    "rules": (
        {
            ".claude/rules/a/all.md": "R_all",
            ".claude/rules/b.md": scoped("src/**/*.{py,ts}", "R_py"),
            ".claude/rules/c.md": scoped("web/**", "R_no @../../x.md"),
            ".claude/rules/d.md": "R_excluded",
            ".claude/rules/linked": "-> ../../common",
            "common/e.md": "R_linked",
            "src/.claude/rules/f.md": scoped("api/*", "R_nested"),
            ".claude/settings.json": json.dumps({"claudeMdExcludes": ["**/rules/d.md"]}),
            "x.md": "R_no",
        },
        {},
        "all py linked nested",
        "",
    ),
    "ignored": (
        {".gitignore": "*.local.md\n"},
        {"CLAUDE.local.md": "R_mine", "src/CLAUDE.local.md": "R_too"},
        "mine too",
        "",
    ),
    "hops, cycles and copies": (
        {
            "CLAUDE.md": "@AGENTS.md @d/1.md @nobody",
            "AGENTS.md": "R_once @CLAUDE.md",
            "src/AGENTS.md": "-> ../AGENTS.md",
        }
        | {f"d/{n}.md": f"R_{n} @{n + 1}.md" for n in range(1, 6)},
        {},
        "1 2 3 4 once",
        "",
    ),
    "edited, added, deleted and redirected": (
        {"CLAUDE.md": "R_old @a.md @new.md", "a.md": "R_a", "src/AGENTS.md": "R_gone", "AGENTS.md": "R_kept"},
        {
            "CLAUDE.md": "-> e/CLAUDE.md",
            "a.md": "R_no",
            "new.md": "R_no",
            "src/AGENTS.md": None,
            "AGENTS.override.md": "R_no",
            "src/.claude": "-> ../e",
            "e/CLAUDE.md": "R_no",
            ".claude/rules/r.md": "R_no",
            ".claude/settings.json": json.dumps({"claudeMdExcludes": ["**"]}),
        },
        "old a kept gone",
        "",
    ),
    "out of reach": (
        {
            "CLAUDE.md": "R_ok @~/a.md @../b.md @.env @.git/config @x.local @hidden.md @link.md",
            "hidden.md": "R_no",
            "link.md": "-> .env",
            ".env": "A=R_no",
            "AGENTS.md": "-> ~/a.md",
            ".claude/rules": "-> ~/rules",
            ".claude/settings.json": json.dumps({"permissions": {"deny": ["Read(hidden.md)"]}}),
        },
        {"~/a.md": "R_no", "~/rules/a.md": "R_no", "../b.md": "R_no", "x.local": "R_no"},
        "ok",
        "/a.md ../b.md .env .git/config x.local hidden.md link.md AGENTS.md .claude/rules",
    ),
    "personal": (
        {},
        {
            "~/.claude/CLAUDE.md": "R_own @more.md @~/notes.txt @~/.aws/config @~/.claude/settings.json @~/.npmrc",
            "~/.claude/more.md": "R_more",
            "~/.claude/rules/r.md": scoped("*.py", "R_rule"),
            "~/.claude/settings.json": '{"a": "R_no"}',
            "~/notes.txt": "R_notes",
            "~/.aws/config": "R_no",
            "~/.npmrc": "R_no",
            "../CLAUDE.md": "R_above @up.md @up.txt",
            "../up.md": "R_up",
            "../up.txt": "R_no",
        },
        "own more notes rule above up",
        ".aws/config settings.json .npmrc up.txt",
    ),
    "unusable": (
        {"CLAUDE.md": b"R_no \xff", "AGENTS.md": "R_no " * 30_000, "src/AGENTS.md": "R_ok @a.md @b.md"}
        | {f"src/{name}.md": f"R_{name} " + "x" * 70_000 for name in "ab"},
        {},
        "ok a",
        "CLAUDE.md AGENTS.md src/b.md",
    ),
}


@pytest.mark.parametrize(("base", "change", "expected", "named"), CASES.values(), ids=CASES)
def test_a_review_gets_the_rules_of_the_base_for_the_changed_paths(app, base, change, expected, named):
    put(put(app, base).commit(), EDIT | change)
    sent, warnings = rules(app)
    assert sent == expected
    assert [name for name in named.split() if name not in warnings] == []
    assert bool(warnings) == bool(named)


def test_a_commit_is_held_to_the_rules_of_its_time(app):
    app.commit({"AGENTS.md": "R_then", ".gitignore": "*.local.md"}).commit(EDIT)
    app.commit({"AGENTS.md": "R_now", "src/CLAUDE.md": "R_later"}).write({"CLAUDE.local.md": "R_mine"})
    assert rules(app, ReviewRequest(commit="HEAD^")) == ("mine then", "")


def test_a_question_gets_the_rules_for_what_it_mentions_and_where_it_is_asked(app):
    app.commit(EDIT | {f"{folder}/AGENTS.md": f"R_{folder}" for folder in ("src", "web", "docs")})
    repo = Repo(app.root)
    with chdir(app.root / "web"):
        [request] = preview(repo, prepare(repo, AskRequest(question="Why src/api/a.py?")))["requests"]
    assert re.findall(r"## Project conventions: (.*)", request["text"]) == [
        "src/AGENTS.md (only for src/)",
        "web/AGENTS.md (only for web/)",
    ]


def test_each_model_gets_each_text_once(project, stage):
    put(project, {"AGENTS.md": "R_project", "CLAUDE.md": "@AGENTS.md"}).commit()
    put(project, EDIT | {"~/.codex/AGENTS.md": "R_codex", "~/.claude/CLAUDE.md": "R_claude @~/.codex/AGENTS.md"})
    for model in (stage.claude, stage.codex):
        model.play(review(met=()))
    assert project.ccb("review", "--reviewer", "both", "--json").outcome == ("accepted", 0)
    for model in (stage.claude, stage.codex):
        assert sorted(re.findall(r"\bR_(\w+)", model.requests[0].text)) == ["claude", "codex", "project"]


def test_a_relay_gets_rules_as_its_work_reaches_them_and_cannot_edit_them(project, stage):
    project.commit({f"{folder}/AGENTS.md": f"R_{folder}" for folder in ("tests", "web")})
    project.commit({"src/CLAUDE.md": "R_src @style.md", "src/style.md": "R_style"})
    stage.codex.play(brief(), review("revise", [finding()]), review(closed=["F1", "F2"]))
    stage.claude.play(*writes(EDIT | {"src/style.md": "R_no"}), *writes({"calc.py": WITH_SUB}, fixed=["F1", "F2"]))
    done = project.relay(task="Add sub, as in tests/test_calc.py")
    assert done.outcome == ("accepted", 0)
    first, later, judged = stage.claude.requests[0], stage.claude.requests[-1], stage.codex.requests[1]
    said = [re.findall(r"\bR_(\w+)", each.prompt) for each in (first, later, judged)]
    assert said == [["tests"], ["src", "style"], ["tests", "src", "style"]]
    assert "- web/AGENTS.md: web/\n" in first.prompt
    assert "src/style.md, which is protected" in judged.prompt
