"""No command destroys a file that it didn't write, or one that the user has changed."""

import shutil

import pytest

from batchcast.experiments.files.output import check_file, output_file, output_files, output_folder
from batchcast.workloads.errors import InputError


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    return folder


def write_file(file, text, attached=False):
    with output_file(file, attached) as draft:
        draft.write_text(text)


def write_folder(folder, text):
    with output_folder(folder, "run") as new:
        (new / "summary.json").write_text(text)


@pytest.fixture
def released(tmp_path):
    """A result with an export and a report, listed without hashes as release 0.1 did."""
    folder = tmp_path / "result"
    folder.mkdir()
    for name in ("summary.json", "jobs.csv", "report.html"):
        (folder / name).write_text("released")
    (folder / ".batchcast").write_text("summary.json\n# written by run\njobs.csv\nreport.html\n")
    return folder


def test_a_file_of_ours_is_replaced_until_the_user_edits_it(tmp_path):
    file = tmp_path / "jobs.csv"
    write_file(file, "one")
    write_file(file, "two")
    assert file.read_text() == "two"
    check_file(file)
    file.write_text("owt")
    with pytest.raises(InputError, match="has changed since"):
        check_file(file)
    with pytest.raises(InputError, match="has changed since"):
        write_file(file, "three")
    assert file.read_text() == "owt"
    assert list(tmp_path.iterdir()) == [file]


def test_a_users_file_stays_theirs_though_we_once_wrote_the_same(tmp_path):
    file = tmp_path / "jobs.csv"
    file.write_text("same")
    write_file(file, "same")
    with pytest.raises(InputError, match="no record of writing it"):
        write_file(file, "other")


def test_a_link_is_not_followed_or_replaced(tmp_path):
    (tmp_path / "link.csv").symlink_to("absent.csv")
    with pytest.raises(InputError, match="no record"):
        write_file(tmp_path / "link.csv", "new")
    assert [path.name for path in tmp_path.iterdir()] == ["link.csv"]


def test_several_files_are_written_together_or_not_at_all(tmp_path):
    (tmp_path / "b").write_text("mine")
    with pytest.raises(InputError), output_files(tmp_path, ["a", "b"]) as drafts:
        (drafts / "a").write_text("new")
        (drafts / "b").write_text("new")
    assert [path.name for path in tmp_path.iterdir()] == ["b"]


def test_a_lone_file_is_written_without_a_cache(tmp_path, cache):
    (cache / "batchcast").write_text("in the way")
    write_file(tmp_path / "jobs.csv", "one")
    assert (tmp_path / "jobs.csv").read_text() == "one"


@pytest.mark.parametrize("name", ["summary.json", "jobs.csv"])
def test_a_folder_with_an_edited_file_is_refused(tmp_path, name):
    folder = tmp_path / "result"
    write_folder(folder, "one")
    write_file(folder / "jobs.csv", "one", attached=True)
    (folder / name).write_text("eno")
    with pytest.raises(InputError, match=f"{name}, which has changed"):
        write_folder(folder, "two")
    assert (folder / name).read_text() == "eno"


def test_only_attached_files_go_with_a_folder_even_after_a_move(tmp_path):
    write_folder(tmp_path / "first", "one")
    write_file(tmp_path / "first" / "jobs.csv", "one", attached=True)
    folder = shutil.move(tmp_path / "first", tmp_path / "moved")
    write_folder(folder, "two")
    assert not (folder / "jobs.csv").exists()
    with pytest.raises(InputError, match="no record"):
        write_file(folder / "summary.json", "a converted log")
    write_file(folder / "log.csv", "a converted log")
    with pytest.raises(InputError, match=r"holds log\.csv"):
        write_folder(folder, "three")


def test_what_is_listed_without_a_hash_counts_as_the_users(released):
    with pytest.raises(InputError, match=r"holds jobs\.csv"):
        write_folder(released, "new")
    with pytest.raises(InputError, match="no record of writing it"):
        write_file(released / "report.html", "new", attached=True)
    write_file(released / "attempts.csv", "new", attached=True)
    assert [file.read_text() for file in sorted(released.glob("[!.]*"))] == ["new", *["released"] * 3]


def test_a_folder_that_is_reached_through_a_link_knows_its_files(tmp_path):
    write_folder(tmp_path / "result", "one")
    (tmp_path / "link").symlink_to("result")
    for text in ("one", "two"):
        write_file(tmp_path / "link" / "jobs.csv", text, attached=True)
    write_folder(tmp_path / "link", "two")
    assert (tmp_path / "result" / "summary.json").read_text() == "two"
