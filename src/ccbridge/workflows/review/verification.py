"""From one finding to its siblings: triage, searches that ccb runs, and one round to rule on the matches."""

from collections.abc import Callable, Sequence
from functools import cache, partial

from ccbridge.core.admission import Heard, Reader, doubt_validations
from ccbridge.core.citations import cite
from ccbridge.core.errors import TurnFailure, UsageError
from ccbridge.core.ledger import Action, Entry, Ledger, Remark
from ccbridge.core.replies import Answer, Finding, InvalidReply, Review, Triage, Triaged, Verification
from ccbridge.core.secrets import mask
from ccbridge.core.text import one_line
from ccbridge.repo.git import GitError
from ccbridge.repo.searching import Match, search
from ccbridge.repo.worktrees import Worktree
from ccbridge.runs.run import Run
from ccbridge.runs.turns import Question, ask
from ccbridge.system.platform import write_durably
from ccbridge.workflows.review.records import Candidate, ReviewSpec, ReviewState
from ccbridge.workflows.shared.bundle import masked_copies
from ccbridge.workflows.shared.findings import relative_citations, take_in
from ccbridge.workflows.shared.prompting import Prompts

MATCHES_PER_PATTERN = 30

Search = Callable[[str, tuple[str, ...]], list[Match]]


def verify(run: Run[ReviewSpec, ReviewState], worktree: Worktree, ledger: Ledger, read: Reader) -> None:
    """It never recurses. If a turn fails, the review's findings stand and the candidates stay unverified."""
    if not ledger.open:
        return
    try:
        find = cache(partial(search, worktree))  # each is tried when it is proposed
        triage = _triage(run, worktree, ledger, find)
        run.state.candidates = _candidates(run, find, ledger, triage)
        patterns = Prompts.of(run).render("extracted-patterns", triage=triage, candidates=run.state.candidates)
        write_durably(run.folder.path / "extracted-patterns.md", mask(patterns))
        if run.state.candidates:
            _rule(run, worktree, ledger, patterns, read)
    except TurnFailure as failure:
        run.warn(f"The verification failed, so the findings stand unverified by it: {one_line(str(failure), 400)}")


def _triage(run: Run[ReviewSpec, ReviewState], worktree: Worktree, ledger: Ledger, find: Search) -> list[Triaged]:
    wanted = [entry.id for entry in ledger.open]

    def require_all(triage: Triage) -> None:
        problems = [
            f"{each} has no decision" for each in wanted if each not in [d.finding_id for d in triage.decisions]
        ]
        problems += filter(None, (_gap(find, each) for each in triage.decisions if each.decision != "reject"))
        if problems:
            raise InvalidReply("; ".join(problems))

    prompt = Prompts.of(run).render("triage", run.spec.triager, findings=ledger)
    agent = run.spec.triager or ""
    question = Question("verify/triage", agent, "triaging findings", prompt, Triage, worktree.path, check=require_all)
    reply = run.step(question.step, Triage, lambda: ask(run, question))
    decisions = list({each.finding_id: each for each in reply.decisions if each.finding_id in wanted}.values())
    for each in decisions:
        if each.decision == "reject":  # a rebuttal: only a reviewer can close the finding
            answer = Answer(finding_id=each.finding_id, action="rebutted", reason=each.reason)
            ledger.record_answers([answer], agent, run.spec.round)
        elif entry := ledger.find(each.finding_id):
            action: Action = "accepted" if each.decision == "accept" else "partly accepted"
            entry.history.append(Remark(round=run.spec.round, by=agent, action=action, reason=each.reason))
    return decisions


def _gap(find: Search, triaged: Triaged) -> str | None:
    if not (triaged.root_cause or "").strip():
        return f"{triaged.finding_id} needs a `root_cause`"
    if not (triaged.search or "").strip():
        return None if (triaged.no_pattern or "").strip() else f"{triaged.finding_id} needs `search` or `no_pattern`"
    try:
        _matches(find, triaged)
    except (GitError, UsageError) as error:
        return f"the search for {triaged.finding_id} cannot run ({error})"
    return None


def _matches(find: Search, triaged: Triaged) -> list[Match]:
    is_searched = triaged.decision != "reject" and (triaged.search or "").strip()
    return find(triaged.search or "", tuple(triaged.paths)) if is_searched else []


def _candidates(
    run: Run[ReviewSpec, ReviewState], find: Search, ledger: Ledger, triage: Sequence[Triaged]
) -> list[Candidate]:
    candidates: list[Candidate] = []
    known = {
        (entry.file, entry.line + offset)
        for entry in [*ledger.open, *ledger.dismissed]
        if entry.line
        for offset in range(len((entry.quote or " ").splitlines()))
    }
    for each in triage:
        origin = ledger.find(each.finding_id)
        assert origin
        matches = [match for match in _matches(find, each) if (match.file, match.line) not in known]
        if len(matches) > MATCHES_PER_PATTERN:
            run.warn(f"The search for {origin.id} has {len(matches):,} matches; {MATCHES_PER_PATTERN} were examined.")
        for match in matches[:MATCHES_PER_PATTERN]:
            known.add((match.file, match.line))
            number = len(candidates) + 1
            candidates.append(
                Candidate(id=f"P{number}", origin=origin.id, file=match.file, line=match.line, text=mask(match.text))
            )
    return candidates


def _rule(run: Run[ReviewSpec, ReviewState], worktree: Worktree, ledger: Ledger, patterns: str, read: Reader) -> None:
    candidates, agent, shown = run.state.candidates, run.spec.reviewers[-1], ledger.ids

    def require_all(verification: Verification) -> None:
        relative_citations(verification.key_findings, worktree.path)
        ruled = {each.id for each in verification.candidates}
        if silent := [each.id for each in candidates if each.id not in ruled]:
            raise InvalidReply(f"`candidates` needs an entry for {', '.join(silent)}")

    question = Question(
        step="verify/round",
        agent=agent,
        purpose="verifying similar places",
        prompt=Prompts.of(run).render("verify", patterns=patterns, findings=ledger),
        shape=Verification,
        worktree=worktree.path,
        files=masked_copies(run, worktree, sorted({each.file for each in candidates})),
        check=require_all,
        doubt=lambda reply: doubt_validations(reply.key_findings),
    )
    verification = run.step(question.step, Verification, lambda: ask(run, question))
    rulings = {each.id: each for each in verification.candidates}
    for candidate in candidates:
        candidate.status, candidate.reason = rulings[candidate.id].status, rulings[candidate.id].reason
        if candidate.status in ("confirmed", "partial") and (origin := ledger.find(candidate.origin)):
            ledger.add(cite(_sibling(origin, candidate), read), agent, run.spec.round)
    rebutted = {entry.id for entry in ledger.open if entry.last("rebutted") and agent in entry.raised_by}
    rulings_on_rebutted = [ruling for ruling in verification.rulings if ruling.finding_id in rebutted]
    said = Review.model_construct(
        verdict="approve", key_findings=verification.key_findings, rulings=rulings_on_rebutted
    )
    take_in(run, ledger, [Heard(agent, said, shown)], run.spec.reviewers, run.spec.round, read)


def _sibling(origin: Entry, candidate: Candidate) -> Finding:
    likeness = "as" if candidate.status == "confirmed" else "partly as"
    changes = {"title": f"{origin.title} ({likeness} in {origin.id})", "content": candidate.reason}
    return origin.model_copy(update=changes | {"file": candidate.file, "line": candidate.line, "quote": candidate.text})
