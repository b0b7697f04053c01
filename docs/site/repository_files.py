"""A MkDocs hook. A page may link to any text file of the repository, which then becomes a page of the site."""

import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
RELATIVE_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")


def name_in_site(path):
    """All pages lie in one folder. MkDocs would take a README for the index."""
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    name = "-".join(path.relative_to(ROOT).parts).lstrip(".").replace("README", "read-me")
    return name if path.suffix == ".md" else f"{name}.md"


def on_files(files, config):
    pending = [(file, Path(file.abs_src_path).parent) for file in files.documentation_pages()]

    def link_to(target, folder):
        path = (folder / target).resolve()
        if not path.is_file():
            return target  # MkDocs will report it
        name = name_in_site(path)
        if name not in files.src_uris:
            text = path.read_text(encoding="utf-8")
            if path.suffix != ".md":
                text = f"# {path.relative_to(ROOT)}\n\n````{path.suffix[1:]}\n{text}````\n"
            files.append(
                page := File.generated(config, name, content=text, inclusion=InclusionLevel.NOT_IN_NAV)
            )
            pending.append((page, path.parent))
        return name

    while pending:
        page, folder = pending.pop()
        page.content_string = RELATIVE_LINK.sub(
            lambda link, at=folder: link_to(link[0], at), page.content_string
        )
    return files
