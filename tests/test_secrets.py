"""What is withheld and masked, what is left alone, and that neither an agent nor an export gets around it."""

import json
import os
import random
import subprocess
import sysconfig
import time
from pathlib import Path

import pytest
from lines import WITH_SUB, brief, drafts, finding, review, writes
from project import Project, everything_sent
from steps import RunCommand

from ccbridge.checks.private_values import private_values, project_mask
from ccbridge.control.launch import Origin, freeze, prepare
from ccbridge.control.resuming import Wishes, reopen
from ccbridge.core.errors import UsageError
from ccbridge.core.patterns import Patterns, literal
from ccbridge.core.secret_values import mask_values
from ccbridge.core.secrets import MASK, Credentials, mask
from ccbridge.demo.script import Reply
from ccbridge.repo import reading_history
from ccbridge.repo.git import Repo
from ccbridge.repo.snapshots import take_snapshot
from ccbridge.repo.worktrees import Worktree
from ccbridge.report.github import as_annotations
from ccbridge.report.sarif import as_sarif
from ccbridge.runs.state import Host
from ccbridge.runs.store import RunFolder
from ccbridge.transcripts import claude as transcript_claude
from ccbridge.workflows.plan.records import PlanRequest
from ccbridge.workflows.relay.records import RelayRequest
from ccbridge.workflows.review.records import ReviewRequest, ReviewSpec

KEY, OLD_KEY = "ghp_" + "a1B2" * 9, "sk-" + "c3D4" * 8
BEGIN, END = "-----BEGIN RSA PRIVATE KEY-----", "-----END RSA PRIVATE KEY-----"
LINE, LAST = "MIIEv/Q+" * 8, "Zm9vYg=="
DENY = {".claude/settings.json": json.dumps({"permissions": {"deny": ["Read(./private/**)"]}})}
PRIVATE = {"private/notes.md": "The merger closes on Friday\n"}

ORDINARY = [
    f'HEADER = "{BEGIN}"',
    f'rsaPkcs8PrivateKeyFooter = "{END}"',
    f'pem = "{BEGIN}\\n" + base64EncodedPrivateKeyBody + "\\n{END}"',
    f"# A key starts with {BEGIN} and ends with {END}",
    "cache_key = normalized_s3_object_path",
    'token = "application/x-pkcs7-certificates"',
    "password: configured_oauth2_client_password",
    'url = "postgres://postgres:postgres@localhost/app"',
    'kinds = ["sk-ecdsa-sha2-nistp256@openssh.com", "xoxb-your-token-here"]',
    "github_pat_validation_error_message_for_user = 1",
    'headers = {"Authorization": "Bearer the_oauth2_access_token_here"}',
    'commit = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"',
]


@pytest.fixture
def app(tmp_path):
    return Project(tmp_path / "app").with_sample()


def test_masking_changes_no_line_of_ordinary_source():
    chance = random.Random(1)
    files = chance.sample(sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")), 40)
    lines = [line for file in files for line in file.read_text(encoding="utf-8").splitlines()]
    for _ in range(300):
        start = chance.randrange(len(lines))
        source = lines[start : start + chance.randrange(60)]
        for line in chance.choices(ORDINARY, k=8):
            source.insert(chance.randint(0, len(source)), line)
        text = "".join(f"{chance.choice(['', '+', '-', ' '])}{line}\n" for line in source)
        assert mask(text) == text


@pytest.mark.parametrize(
    "text",
    [
        f"{BEGIN}\n{LINE}\n{LINE}\n{LAST}\n{END}",
        f"+{BEGIN}\r\n+{LINE}\r\n+{LAST}\r\n+{END}",
        f'{{"key": "{BEGIN}\\n{LINE}\\n{LAST}\\n{END}\\n"}}',
        f'k = (b"{BEGIN}\\n"\n b"{LINE}\\n"\n b"{LAST}\\n"\n b"{END}")',
        f'"{BEGIN}\\n" +\n"{LINE}\\n" +\n"{LAST}\\n" +\n"{END}"',
        f"{BEGIN}\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00FF\n\n{LINE}\n{LINE}",
        f"@@ -9,3 +9,4 @@ {LINE}\n {LINE}\n {LAST}\n {END}",
    ],
)
def test_a_key_block_is_masked_whole_and_nothing_after_it(text):
    masked = mask(f"{text}\nnormalizedObjectPath2 = 1")
    assert "MIIE" not in masked and LAST not in masked
    assert masked.endswith("\nnormalizedObjectPath2 = 1") and masked.count("\n") == text.count("\n") + 1


@pytest.mark.parametrize(
    ("path", "is_credential"),
    [
        *((path, False) for path in ("secrets.json/parse.go", ".env/lib/a.c", "x.key/main.rs", ".env-example")),
        *((path, True) for path in ("a/.ssh/config", "docs.md/.env", "app.example/id_rsa", ".ENV_prod")),
    ],
)
def test_a_credential_is_told_by_the_file_and_not_by_its_folders(path, is_credential):
    assert (path in Credentials()) is is_credential


def test_uncommitted_settings_that_spell_out_a_secret_are_withheld(app):
    secret = {
        ".env-local": "A=1",
        "infra/terraform.tfvars": 'db_password = "abc"',
        ".npmrc": "//registry.example/:_authToken=abc",
        ".my.cnf": "[client]\npassword=abc",
        ".s3cfg": "secret_key = abc",
        "local.settings.json": '{"dbPassword": "abc"}',
        "gradle.properties": "signing.password=hunter2",
    }
    harmless = {
        "web/.npmrc": "//registry.example/:_authToken=${NPM_TOKEN}",
        "sizes.tfvars": 'region = "eu"',
        "messages.properties": "login.password=Password",
        "compose.yml": "POSTGRES_PASSWORD: postgres",
    }
    app.commit({"app.properties": "db.password=test123"}).write(secret | harmless).git("add", ".npmrc")
    snapshot = take_snapshot(Repo(app.root), Credentials())
    assert {each.path for each in [*snapshot.withheld, *snapshot.left_out]} == set(secret)


def test_the_values_of_withheld_variables_and_files_are_masked(app):
    printed = {"DB_PASS": "hunter2", "MYSQL_PWD": "s3cr", "ALERT_WEBHOOK": "https://hooks.example/T0/B0/xyz"}
    os.environ.update(printed, CACHE_URL="redis://:pw@cache.example")
    app.commit({".gitignore": ".env\n", "settings.py": "DEFAULT = 'change-me-1'\n"})
    app.write({".env": "API_TOKEN=hunter-two\nSECRET_KEY=change-me-1\nSERVICE=billing-service-2\n"})
    repo = Repo(app.root)
    base = take_snapshot(repo, Credentials())

    output = mask_values(
        " ".join([*printed.values(), "redis://:pw@h pw"]), private_values(repo, base, Credentials(), [])
    )
    hide = project_mask(repo, base, Credentials(), base.tree)

    assert output == f"{MASK} {MASK} {MASK} redis://:{MASK}@h pw"
    assert hide("hunter-two change-me-1 billing-service-2") == f"{MASK} change-me-1 billing-service-2"
    assert hide.in_bytes(b"\0\xff hunter-two") == b"\0\xff " + MASK.encode()


def test_patterns_match_as_gits_do(app):
    chance, parts = random.Random(1), ["a", "b.env", "config"]
    globs = [*parts, "*", "**", "*.env", "?", "[a-c]*"]
    paths = sorted({"/".join(chance.choices(parts, k=chance.randint(1, 4))) for _ in range(200)})
    empty = Project(app.root.parent / "empty")
    empty.git("init", "-q")
    for _ in range(150):
        patterns = [
            chance.choice(["", "", "/", "!"]) + "/".join(chance.choices(globs, k=size)) + chance.choice(["", "", "/"])
            for size in chance.choices([1, 2, 3], k=chance.randint(1, 3))
        ]
        empty.write({".gitignore": "\n".join(patterns)})
        argv, ours = ["git", "check-ignore", "--", *paths], Patterns(patterns)
        ignored = subprocess.run(argv, cwd=empty.root, capture_output=True, text=True).stdout.split()
        assert [path for path in paths if path in ours] == ignored, patterns


@pytest.mark.parametrize("path", ["app/[id]/page.ts", "what?*.md", "a\\b", "space ", "#1", "!x", "line\nbreak"])
def test_a_literal_pattern_names_its_path_alone(path):
    patterns = Patterns([literal(path), "malformed\\", "[z-a]"])
    assert path in patterns and path.upper() in patterns
    assert f"other/{path}" not in patterns and "app/i/page.ts" not in patterns


@pytest.mark.parametrize("tag", ["<system-reminder>", "<command-name></command-name><command-args>", "<pasted_content"])
def test_unclosed_tags_in_a_transcript_take_linear_time(tag):
    began = time.process_time()
    for is_summary in (True, False):
        transcript_claude.read({"type": "user", "isCompactSummary": is_summary, "message": {"content": tag * 30_000}})
    assert time.process_time() - began < 1


def test_a_reading_room_has_the_latest_commits_and_no_older_object(app, monkeypatch):
    monkeypatch.setattr(reading_history, "MOST_COMMITS", 3)
    monkeypatch.setattr(reading_history, "_MOST_BYTES", 1000)
    oldest = app.commit({"a.txt": "OLDEST"}).git("rev-parse", "HEAD")
    app.commit({"a.txt": "LARGE" * 1000}).commit({"a.txt": "EARLIER"}).commit({"a.txt": "NOW"})
    base = take_snapshot(repo := Repo(app.root), Credentials())
    room = Worktree(repo, app.root.parent / "room", base)
    room.reset(base.tree)
    reading_history.ReadingHistory(room, lambda path: False, bytes).furnish("")
    log = Project(room.path).git("log", "-p", "main")
    assert "+EARLIER" in log and "because of its size" in log and "LARGE" not in log and "OLDEST" not in log
    assert Project(room.path).git("show", oldest, check=False) == ""


@pytest.mark.needs_sandbox
def test_a_reviewer_finds_no_secret_and_no_export_shows_one(project, stage, tmp_path):
    (stage.home / ".ssh").mkdir()
    (stage.home / ".ssh/id_ed25519").write_text("HOME-SECRET")
    os.environ["DB_PASS"] = "VARIABLE-SECRET"
    project.commit({"gone.py": f"key = '{OLD_KEY}'\n", "old/.env": "A=PAST-SECRET", ".gitignore": ".env.mine\n"})
    project.git("rm", "-r", "gone.py", "old")
    project.git("commit", "-m", f"Revoke {OLD_KEY}")
    project.commit({"keys.py": f"key = '{KEY}'\n", "deploy.pem": "TRACKED-SECRET"})
    project.write({".env.mine": "DB_PASSWORD=IGNORED-SECRET", "db.py": "connect('IGNORED-SECRET')\n"})
    blob, root = project.git("rev-parse", "HEAD~2:gone.py"), project.root
    reading = (
        "git status --short; git diff; git log -p --all; git show HEAD:keys.py; git blame keys.py; git grep key; env; "
        f"git --no-replace-objects show {blob}; git -C {root} log -p; "
        f"cat {root}/.env.mine {root}/deploy.pem {root}/keys.py ~/.ssh/id_ed25519"
    )
    leak = finding(f"It holds {KEY}", file="db.py", line=1, quote="connect('IGNORED-SECRET')")
    stage.codex.play(RunCommand(reading), review("revise", [leak]))

    done = project.ccb("review", "--json")

    printed = stage.codex.requests[1].tool_results[-1]
    assert "def add" in printed and f"Revoke {MASK}" in printed and f"key = '{MASK}'" in printed
    assert " M keys.py" not in printed and "+ccb withholds this file." in printed
    assert done.outcome == ("revise", 1) and done.json["findings"][0]["title"] == f"It holds {MASK}"
    project.ccb("show", "--html", tmp_path / "page.html")
    exports = [(done.dir / "report.md").read_text(), (tmp_path / "page.html").read_text(), done.out, done.err]
    exports += [json.dumps(as_sarif(state := RunFolder(done.dir).state())), *as_annotations(state)]
    for text in [everything_sent(stage), *exports]:
        assert text and [secret for secret in (KEY, OLD_KEY, "-SECRET") if secret in text] == []

    stage.codex.play(RunCommand("git log -p"), review())  # the room keeps its objects
    assert project.commit({"more.py": "MORE\n"}).ccb("ask", "Why?", "--json").outcome == ("answered", 0)
    printed = stage.codex.requests[-1].tool_results[-1]
    assert "+MORE" in printed and "def add" in printed and KEY not in printed and "-SECRET" not in printed


def test_the_users_words_arrive_whole_and_a_mask_is_not_delivered(project, stage):
    address = "postgres://postgres:hunter-two@localhost/app"
    os.environ["DATABASE_URL"] = address
    wanted = f"{WITH_SUB}URL, KEY = '{address}', '{KEY}'\n"
    stage.codex.play(brief(next_prompt=f"Lead: {address} {KEY}"), review(), review())
    stage.claude.play(*writes({"calc.py": f"{WITH_SUB}KEY = '{MASK}'\n"}), *writes({"calc.py": wanted}))

    done = project.relay("--apply", task=f"Set {address} and {KEY}")

    assert done.outcome == ("accepted", 0) and done.json["rounds"] == 2 and project.read("calc.py") == wanted
    assert f"Set {address} and {KEY}" in stage.claude.requests[0].text
    assert f"Lead: {address} {KEY}" in stage.claude.requests[0].text
    assert "is not a real value" in stage.claude.requests[2].text
    project.ccb("show", "--html", page := project.root.parent / "page.html")
    assert not any(secret in done.out + done.err + page.read_text() for secret in (KEY, "hunter-two"))


@pytest.mark.needs_sandbox
def test_a_plan_reads_nothing_private_and_may_not_gain_a_mask(project, stage):
    project.commit(DENY | PRIVATE).write({".env": "A=ROOT-SECRET"})
    stage.claude.play(*drafts(f"Use {MASK}."), *drafts())
    stage.codex.play(RunCommand(f"cat private/* {project.root}/.env; git log -p"), review())
    done = project.ccb("plan", "Jobs", "--ref", "private/notes.md", "--json")
    assert done.outcome == ("accepted", 0) and done.json["rounds"] == 2
    assert "def add" in stage.codex.requests[1].tool_results[-1]
    assert "merger" not in everything_sent(stage) and "ROOT-SECRET" not in everything_sent(stage)


def test_a_question_that_goes_on_with_claude_drops_what_claude_is_denied(project, stage):
    project.commit(DENY | PRIVATE)
    stage.codex.play(Reply(review().fields | {"result": PRIVATE["private/notes.md"]}))
    stage.claude.play(review())
    project.ccb("ask", "When?", "--ref", "private/notes.md")
    done = project.ccb("ask", "And private/notes.md?", "--continue", "--to", "claude", "--json")
    assert done.outcome == ("answered", 0) and "private/notes.md" in {each["path"] for each in done.json["skipped"]}
    assert "merger" in stage.codex.requests[0].text and "merger" not in stage.claude.requests[0].text


def test_claudes_rules_hold_in_every_seat(app, monkeypatch):
    monkeypatch.chdir(app.commit(DENY | PRIVATE).root)
    repo, given = Repo(app.root), {"references": [Path("private/notes.md")]}
    alone = prepare(repo, ReviewRequest(**given))
    specs = [
        prepare(repo, ReviewRequest(**given), Origin(host=Host(side="claude", slot="default"))),
        prepare(repo, ReviewRequest(verify=True, **given)),
        prepare(repo, RelayRequest(workflow="codify", task="Add", no_checks=True, **given)),
    ]
    folder = freeze(repo, alone.changed(triager="claude"))
    reopen(repo, folder, Wishes())
    resumed = folder.spec_as(ReviewSpec)

    assert alone.references and not alone.denied
    assert [(spec.references, spec.denied) for spec in [*specs, resumed]] == [([], ["/private/**"])] * 4
    with pytest.raises(UsageError, match="deny reading"):
        prepare(repo, PlanRequest(topic="private/notes.md"))
