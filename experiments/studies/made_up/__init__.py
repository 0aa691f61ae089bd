"""Made-up sites whose true what-ifs are known. They share no code with the engine that they examine."""

from batchcast.experiments.studies.made_up.causes import CAUSES
from batchcast.experiments.studies.made_up.site import Site, make_site

__all__ = ["CAUSES", "Site", "make_site"]
