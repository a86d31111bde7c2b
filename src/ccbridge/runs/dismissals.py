"""Findings that the user has settled for good in this repository."""

from ccbridge.core.ledger import Entry
from ccbridge.core.records import Record
from ccbridge.repo.git import Repo
from ccbridge.runs.state import FORMAT
from ccbridge.runs.store import load

FILE = "dismissed.json"


class Dismissals(Record):
    format: int = FORMAT
    findings: list[Entry] = []


def dismissed(repo: Repo) -> list[Entry]:
    return load(repo.home / FILE, Dismissals).findings if (repo.home / FILE).exists() else []
