"""A pull request, fetched into ccb's store. Nothing is posted, and the user's repository gains no ref or object."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from ccbridge.core.errors import CcbError, UsageError
from ccbridge.core.secrets import mask
from ccbridge.core.text import one_line
from ccbridge.repo.bases import UNSHALLOW, is_shallow
from ccbridge.repo.git import Fetcher, GitError, Repo, clean_environment
from ccbridge.system import process
from ccbridge.system.programs import find_program

_REMOTES = ("upstream", "github", "origin")  # in gh's order: a fork's pull requests are its upstream's
_FIELDS = "title,url,baseRefName,headRefOid"
_GH_SECONDS = 30
_BASE = "refs/fetched/base"


@dataclass(frozen=True)
class PullRequest:
    number: int
    remote: str
    title: str  # a stranger's words
    head: str
    start: str  # the commit at which it left its base
    base: str  # the base's latest commit
    base_name: str
    warnings: list[str]


def fetch_pull_request(repo: Repo, number: int) -> PullRequest:
    config = repo.config(r"^remote\..*\.(url|gh-resolved)$") if repo.has_git else {}
    urls = {key[len("remote.") : -len(".url")]: url for key, url in config.items() if key.endswith(".url")}
    if not urls:
        raise UsageError(f"{repo.root} has no remote to fetch pull request {number} from. Add one: `git remote add`.")
    told, problem = _ask_gh(repo, number)
    named = _remote_at(urls, told.get("url", ""))
    remote = named or _likeliest_remote(urls, config)
    with repo.fetcher(remote) as fetcher:
        try:
            pulled = f"refs/pull/{number}/"
            fetched = fetcher.fetch(f"{pulled}*:{pulled}*")
            if not (head := fetched.get(f"{pulled}head")):
                raise UsageError(
                    f"{remote} has no pull request {number}. Check the number or, if it belongs to another remote, "
                    "choose that one with `gh repo set-default`."
                )
            if not named and told.get("headRefOid", head) != head:
                told, problem = {}, f"gh described a pull request that is not {remote}'s"
            branch = told.get("baseRefName")
            if branch and (tip := fetcher.fetch(f"refs/heads/{branch}:{_BASE}").get(_BASE)):
                name, warnings = f"{remote}/{branch}", []
            else:
                name, tip = _guess_base(repo, fetcher, remote, fetched.get(f"{pulled}merge"))
                problem = problem or f"The base branch that gh named is not on {remote}"
                warnings = [f"{problem}, so pull request {number} was compared with {name}."]
        except GitError as error:
            raise UsageError(
                f"Cannot fetch pull request {number} from {remote} ({mask(str(error))}). "
                f"Check the network, and that `git fetch {remote}` works without asking for anything."
            ) from error
    start = _start(repo, number, head, tip, told.get("baseRefOid", ""))
    return PullRequest(number, remote, told.get("title", ""), head, start, tip, name, warnings)


def _ask_gh(repo: Repo, number: int) -> tuple[dict[str, str], str]:
    """Its answer, or else why there is none."""
    env = {name: value for name, value in clean_environment().items() if name not in ("GH_FORCE_TTY", "CLICOLOR_FORCE")}
    env |= {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1"}
    if not find_program("gh", repo.root, env):
        return {}, "gh is not installed"
    try:
        for fields in (f"{_FIELDS},baseRefOid", _FIELDS):  # gh knows baseRefOid since 2.63
            argv = ["gh", "pr", "view", str(number), "--json", fields]
            done = process.capture(argv, cwd=repo.root, env=env, seconds=_GH_SECONDS)
            if b"Unknown JSON field" not in done.stderr:
                break
        if done.returncode:
            return {}, f"gh failed ({one_line(mask(done.stderr.decode(errors='replace')))})"
        return {name: value for name, value in json.loads(done.stdout).items() if isinstance(value, str)}, ""
    except (CcbError, ValueError, AttributeError) as error:
        return {}, f"gh gave no usable answer ({one_line(str(error))})"


def _remote_at(urls: Mapping[str, str], page: str) -> str | None:
    """The remote of the project that a pull request's page is in. An ssh alias may stand for the host."""
    if not (found := re.search(r"/([^/]+/[^/]+)/pull/\d+$", page)):
        return None
    project = re.compile(rf"[:/]{re.escape(found[1])}(?:\.git)?/?$", re.IGNORECASE)
    return next((name for name in [*_REMOTES, *urls] if project.search(urls.get(name, ""))), None)


def _likeliest_remote(urls: Mapping[str, str], config: Mapping[str, str]) -> str:
    chosen = [name for name in urls if config.get(f"remote.{name}.gh-resolved") == "base"]
    if remote := next((name for name in [*chosen, *_REMOTES] if name in urls), None):
        return remote
    if len(urls) > 1:
        raise UsageError(
            f"ccb cannot tell which of {', '.join(urls)} has the pull requests. "
            "Choose one with `gh repo set-default`, or `git config remote.NAME.gh-resolved base`."
        )
    return next(iter(urls))


def _guess_base(repo: Repo, fetcher: Fetcher, remote: str, trial_merge: str | None) -> tuple[str, str]:
    if trial_merge and repo.resolve(f"{trial_merge}^2") and (tip := repo.resolve(f"{trial_merge}^1")):
        return f"the first parent of {remote}'s trial merge", tip
    for ref in ("HEAD", "refs/heads/main", "refs/heads/master"):
        if tip := fetcher.fetch(f"{ref}:{_BASE}").get(_BASE):
            return f"{remote}'s default branch", tip
    raise UsageError(f"{remote} has no default branch to compare with. Install gh and log in: it knows the base.")


def _start(repo: Repo, number: int, head: str, tip: str, recorded: str) -> str:
    start = repo.line("merge-base", head, tip, ok=(0, 1))
    if not start:
        remedy = UNSHALLOW if is_shallow(repo) else "Check it out, and name a base with --base."
        raise UsageError(f"Pull request {number} shares no history with its base. {remedy}")
    if start != head:
        return start
    # It is merged. The oldest commit on the base's own line that holds it is the merge.
    holding = set(repo.line("rev-list", "--ancestry-path", f"{head}..{tip}").split())
    merges = [each for each in repo.line("rev-list", "--first-parent", f"{head}..{tip}").split() if each in holding]
    for before in [*(f"{merge}^1" for merge in merges[-1:]), *re.findall(r"^[0-9a-f]{40,64}$", recorded)]:
        if (start := repo.line("merge-base", head, before, ok=(0, 1, 128))) not in ("", head):
            return start
    raise UsageError(
        f"The base already holds pull request {number}, and no merge commit shows where it began. "
        f"Check out {head[:12]}, and name the commit before its first with --base."
    )
