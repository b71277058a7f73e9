"""The bundled datasets and configs, for a user who has no checkout."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mlcli.storage.atomic import atomic_write
from mlcli.workflows.result import Result

_FOLDERS = ("datasets", "configs")


@dataclass(frozen=True)
class CopiedExamples(Result):
    copied: list[str]
    # How many were already there.
    skipped: int
    first_config: str


def examples(folder: str) -> CopiedExamples:
    package = Path(__file__).parents[1]
    # A wheel holds them inside the package, and a checkout beside it.
    home = package if (package / _FOLDERS[0]).is_dir() else package.parent
    copies = {
        file: Path(folder, name, file.name) for name in _FOLDERS for file in (home / name).iterdir()
    }
    new = {file: copy for file, copy in copies.items() if file.is_file() and not copy.exists()}
    for file, copy in new.items():
        with atomic_write(copy) as written:
            written.write(file.read_bytes())
        # By its suffix, as an installer may have dropped the original's mode.
        if file.suffix == ".sh":
            mode = copy.stat().st_mode
            with suppress(OSError):
                copy.chmod(mode | (mode & 0o444) >> 2)
    first = str(Path(folder, "configs", "penguins.yaml"))
    return CopiedExamples(sorted(map(str, new.values())), len(copies) - len(new), first)
