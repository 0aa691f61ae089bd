import gzip
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from batchcast.workloads.errors import InputError
from batchcast.workloads.readers import read

LOG = gzip.compress(b"1 0 0 60 2 -1 -1 2 120 -1 1 1 1 -1 1 -1 -1 -1\n", mtime=0)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Where KTH-SP2 lies on a mirror on loopback."""
    path = tmp_path / "mirror/l_kth_sp2/KTH-SP2-1996-2.1-cln.swf.gz"
    path.parent.mkdir(parents=True)
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("BATCHCAST_ARCHIVE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("BATCHCAST_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("BATCHCAST_DATA", raising=False)
        yield path
        server.shutdown()


def test_a_log_is_downloaded_once(served):
    served.write_bytes(LOG)
    assert read("archive:KTH-SP2").name == "KTH-SP2"
    served.unlink()
    assert len(read("archive:kth-sp2-1996-2.1-cln").jobs) == 1


def test_the_data_folder_comes_first(served, tmp_path, monkeypatch):
    (tmp_path / "data/swf").mkdir(parents=True)
    (tmp_path / "data/swf" / served.name).write_bytes(LOG)
    monkeypatch.setenv("BATCHCAST_DATA", str(tmp_path / "data"))
    assert list(read("archive:KTH-SP2").inputs) == [str(tmp_path / "data/swf" / served.name)]


@pytest.mark.parametrize("content", [None, b"", b"<html>Forbidden</html>", LOG[:-5]])
def test_a_failed_download_is_not_cached(served, content):
    if content is not None:
        served.write_bytes(content)
    with pytest.raises(InputError, match=r"cannot download .*BATCHCAST_DATA"):
        read("archive:KTH-SP2")
    served.write_bytes(LOG)
    assert len(read("archive:KTH-SP2").jobs) == 1


def test_an_unknown_name_gets_a_suggestion(served):
    with pytest.raises(InputError, match=r"not a log of the archive; .*KTH-SP2"):
        read("archive:KTH-SP")
