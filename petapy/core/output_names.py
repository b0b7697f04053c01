"""A parameter that names a file of the run's output."""

import os
from pathlib import PurePath

from petapy.core.schema import Text
from petapy.modelfile.document import Entry


class OutputName(Text):
    """Under outputPath, unless it is absolute."""

    def convert(self, entry: Entry) -> str:
        name = super().convert(entry)
        if name and PurePath(name).name in ("", os.pardir):
            raise ValueError("must name a file, not a folder")
        first = PurePath(os.path.normpath(name)).parts[:1]
        if first == (os.pardir,):
            raise ValueError(
                f"must stay within outputPath, which {name} leaves. Give an absolute path for that"
            )
        if first == ("earlier",):
            raise ValueError("must not lie in the folder `earlier`, which holds earlier runs")
        return name
