"""What Linux can simulate of a Mac."""

import os
import unicodedata
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import platformdirs
import psutil
import pytest
from lines import WITH_SUB, brief, review, writes
from platformdirs.macos import MacOS
from project import Project

from ccbridge import places
from ccbridge.checks import confinement, diagnosis
from ccbridge.checks.protection import PROTECTED, Protection
from ccbridge.config import Settings
from ccbridge.core.patterns import Patterns
from ccbridge.core.secrets import Credentials
from ccbridge.repo.git import Repo
from ccbridge.repo.obstacles import _in_the_way
from ccbridge.system import macos, platform

COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "clé") for form in ("NFC", "NFD"))

pytestmark = pytest.mark.skipif(platform.WINDOWS, reason="Windows has neither confstr nor these folders")


@pytest.mark.parametrize("has_dotfiles_repository", [False, True])
def test_copies_have_no_space_in_their_path(has_dotfiles_repository, monkeypatch):
    monkeypatch.setattr(platformdirs, "PlatformDirs", MacOS)
    if has_dotfiles_repository:
        Project(Path.home()).git("init", "-q")
    assert " " in str(places.state_home())
    assert places.copies_home() == Path.home().resolve() / "Library/Caches/ccbridge"


def test_commands_may_write_the_users_temp_folder_by_its_real_path(tmp_path, monkeypatch):
    real = tmp_path.resolve() / "private/var"
    for name in ("T", "C/clang", "C/com.example.browser"):
        (real / name).mkdir(parents=True)
    (tmp_path / "var").symlink_to(real)
    monkeypatch.setattr(os, "confstr", {65537: f"{tmp_path}/var/T/", 65538: f"{tmp_path}/var/C/"}.get)
    assert macos.scratch_folders("linux") == []
    monkeypatch.setattr(macos, "scratch_folders", partial(macos.scratch_folders, "darwin"))
    folders = confinement.scratch_folders(Repo(Project(tmp_path / "app").root))
    assert [folder for folder in folders if folder.is_relative_to(real)] == [real / "C/clang", real / "T"]


def test_a_relay_works_where_the_home_the_temp_folder_and_the_checkout_lie_behind_links(project, stage, tmp_path):
    for name, real in {"HOME": stage.home, "TMPDIR": os.environ["TMPDIR"], "PWD": project.root}.items():
        (tmp_path / name).symlink_to(real)
        os.environ[name] = str(tmp_path / name)
    os.environ["XDG_STATE_HOME"] = str(tmp_path / "HOME/Application Support")
    stage.claude.play(*writes({"calc.py": WITH_SUB}))
    stage.codex.play(brief(), review())
    done = Project(tmp_path / "PWD").relay("--apply", check="sh -c 'test -f $PWD/calc.py && mktemp'")
    assert done.outcome == ("accepted", 0)
    assert project.read("calc.py") == WITH_SUB


def test_the_keychains_files_are_hidden(monkeypatch):
    (keychains := Path.home() / "Library/Keychains").mkdir(parents=True)
    monkeypatch.setattr(macos, "credentials", partial(macos.credentials, "darwin"))
    assert confinement.home_credentials(Settings()) == [keychains]


def test_a_process_whose_environment_cannot_be_read_is_passed_over(monkeypatch):
    def environ(process):
        raise SystemError

    monkeypatch.setattr(platform, "LINUX", False)
    monkeypatch.setattr(psutil, "pids", lambda: [os.getpid()])
    monkeypatch.setattr(psutil.Process, "environ", environ)
    assert psutil.Process() not in platform.descendants(os.getpid(), "family")


@pytest.mark.parametrize(("named", "written"), [(COMPOSED, DECOMPOSED), (DECOMPOSED, COMPOSED.upper()), ("ß", "ẞ")])
def test_another_spelling_of_a_name_is_still_protected_and_withheld(named, written):
    assert f"{written}/a.txt" in Protection([f"/{named}"], ())
    assert f"a/{written}" in Credentials([named])
    assert "confteﬆ.py" in Protection(PROTECTED, ())


def test_a_file_is_not_in_the_way_of_its_own_new_spelling(tmp_path):
    (tmp_path / COMPOSED).touch()
    if not (tmp_path / DECOMPOSED).exists():
        os.link(tmp_path / COMPOSED, tmp_path / DECOMPOSED)
    assert _in_the_way(tmp_path, COMPOSED, {DECOMPOSED}) is None


@pytest.mark.parametrize(
    "output", ["sandbox-exec: sandbox_apply: Operation not permitted", 'sudo: The "no new privileges" flag is set']
)
def test_a_check_that_the_sandbox_cannot_run_is_told_with_the_choices(output, monkeypatch):
    for name in ("_files", "_variables"):
        monkeypatch.setattr(diagnosis, name, lambda *_: "")
    first, *_ = diagnosis.differences(SimpleNamespace(settings=Settings()), output)
    assert first.startswith("The sandbox cannot run") and "`sandbox = false`" in first


@pytest.mark.parametrize(("pattern", "path"), [("stra?e.key", "straße.key"), ("[äß].key", "ß.key"), ("*[À-ß]", "Ä")])
def test_a_letter_stays_one_letter_in_a_pattern(pattern, path):
    assert path in Patterns([pattern])
