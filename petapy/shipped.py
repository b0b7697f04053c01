"""The models that come with petapy: in `configs/` of a checkout, and inside the package of a wheel."""

import filecmp
import re
import shutil
from pathlib import Path

from petapy.errors import PetapyError, suggestion

_PACKAGE = Path(__file__).resolve().parent
FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_CREDIT = Path("data/CREDIT.md")


def models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.yaml"))}


def description(model: Path) -> str:
    """The comment on its first line."""
    return model.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")


def files_of(model: Path) -> list[Path]:
    """The model, and the shipped files and folders that it names, relative to FOLDER."""
    words = set(re.findall(r"[\w][\w./-]*", re.sub(r"#.*", "", model.read_text(encoding="utf-8"))))
    named = [FOLDER / word for word in sorted(words) if (FOLDER / word).exists()]
    files = [file for path in named for file in ([path] if path.is_file() else sorted(path.rglob("*.*")))]
    relative = [path.relative_to(FOLDER) for path in [model, *files]]
    return relative + [_CREDIT] * any(path.is_relative_to(_CREDIT.parent) for path in relative)


def copy(name: str, folder: Path) -> Path:
    """Copy a model with its data, and give the copy's path. A file that differs is never overwritten."""
    if name not in models():
        hint = suggestion(name, models()) or "."
        raise PetapyError(f"there is no example {name!r}{hint} There are: {', '.join(models())}")
    files = files_of(models()[name])
    for file in files:
        if (folder / file).exists() and not filecmp.cmp(FOLDER / file, folder / file, shallow=False):
            raise PetapyError(
                f"{folder / file} exists and differs from the example. Remove it, or name another folder"
            )
    for file in files:
        if not (folder / file).exists():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(FOLDER / file, folder / file)
    return folder / files[0]
