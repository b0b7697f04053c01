"""Write the reference pages into a folder: python -m petapy.reference docs"""

import argparse
from pathlib import Path

from petapy.reference.pages import reference_pages

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write the parameter reference.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for name, text in reference_pages().items():
        (folder / name).write_text(text, encoding="utf-8")
