"""Logs of the Parallel Workloads Archive by name: found under BATCHCAST_DATA, or downloaded and cached."""

import os
from pathlib import Path

from batchcast.workloads.errors import InputError, suggest

PREFIX = "archive:"
_URL = "https://www.cs.huji.ac.il/labs/parallel/workload"

LOGS = {
    "ANL-Intrepid": "l_anl_int/ANL-Intrepid-2009-1",
    "CEA-Curie": "l_cea_curie/CEA-Curie-2011-2.1-cln",
    "CTC-SP2": "l_ctc_sp2/CTC-SP2-1996-3.1-cln",
    "HPC2N": "l_hpc2n/HPC2N-2002-2.2-cln",
    "KTH-SP2": "l_kth_sp2/KTH-SP2-1996-2.1-cln",
    "LANL-CM5": "l_lanl_cm5/LANL-CM5-1994-4.1-cln",
    "LCG": "l_lcg/LCG-2005-1",
    "LLNL-Atlas": "l_llnl_atlas/LLNL-Atlas-2006-2.1-cln",
    "LLNL-Thunder": "l_llnl_thunder/LLNL-Thunder-2007-1.1-cln",
    "LPC-EGEE": "l_lpc/LPC-EGEE-2004-1.2-cln",
    "METACENTRUM": "l_metacentrum/METACENTRUM-2009-2",
    "NASA-iPSC": "l_nasa_ipsc/NASA-iPSC-1993-3.1-cln",
    "OSC-Clust": "l_osc/OSC-Clust-2000-3.1-cln",
    "RICC": "l_ricc/RICC-2010-2",
    "Sandia-Ross": "l_sandia_ross/Sandia-Ross-2001-1.1-cln",
    "SDSC-BLUE": "l_sdsc_blue/SDSC-BLUE-2000-4.2-cln",
    "SDSC-DS": "l_sdsc_ds/SDSC-DS-2004-2.1-cln",
    "SDSC-Par": "l_sdsc_par/SDSC-Par-1996-3.1-cln",
    "SDSC-SP2": "l_sdsc_sp2/SDSC-SP2-1998-4.2-cln",
    "UniLu-Gaia": "l_unilu_gaia/UniLu-Gaia-2014-2",
}


def fetch(name: str) -> Path:
    """The file of an archive log, given its short name ("KTH-SP2") or its full one."""
    known = {key.lower(): path for short, path in LOGS.items() for key in (short, Path(path).name)}
    if (address := known.get(name.strip().lower().removesuffix(".gz").removesuffix(".swf"))) is None:
        raise InputError(f"{PREFIX}{name}: not a log of the archive; {suggest(name, LOGS)}")
    folder = os.environ.get("BATCHCAST_DATA")
    if folder and (found := sorted(Path(folder).rglob(f"{Path(address).name}.swf*"))):
        return found[0]
    return _download(f"{address}.swf.gz")


def _download(address: str) -> Path:
    """Fetch a file once. BATCHCAST_ARCHIVE_URL names a mirror, and BATCHCAST_CACHE the folder."""
    from platformdirs import user_cache_path

    folder = Path(os.environ.get("BATCHCAST_CACHE") or user_cache_path("batchcast")) / "archive"
    path = folder / Path(address).name
    if path.is_file():
        return path
    import gzip
    import zlib

    import pooch

    def download(url: str, output: str, _: object) -> None:
        headers = {"User-Agent": "Mozilla/5.0 (compatible; batchcast)", "Accept-Encoding": "identity"}
        pooch.HTTPDownloader(timeout=30, headers=headers, chunk_size=2**16)(url, output, None)
        # Reading it through keeps an error page or a cut file out of the cache.
        with gzip.open(output) as log:
            if not log.seek(0, os.SEEK_END):
                raise EOFError("the file is empty")

    url = f"{os.environ.get('BATCHCAST_ARCHIVE_URL', _URL).rstrip('/')}/{address}"
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(url, None, fname=path.name, path=folder, downloader=download))
    except (OSError, EOFError, zlib.error) as error:
        cause = "no connection" if type(error).__name__ == "ConnectionError" else str(error)
        raise InputError(
            f"cannot download {url} ({cause}); put {path.name} in the folder that BATCHCAST_DATA names"
        ) from None
