"""The bundled datasets and configs, for a user who has no checkout."""

from pathlib import Path

from mlcli.core.errors import counted
from mlcli.render.blocks import Advice, Result
from mlcli.storage.atomic import replacing
from mlcli.workflows.suggestions import command

_FOLDERS = ("datasets", "configs")


def examples(folder: str) -> Result:
    package = Path(__file__).parents[1]
    # A wheel holds them inside the package, and a checkout beside it.
    home = package if (package / _FOLDERS[0]).is_dir() else package.parent
    copies = {
        file: Path(folder, name, file.name) for name in _FOLDERS for file in (home / name).iterdir()
    }
    new = {file: copy for file, copy in copies.items() if file.is_file() and not copy.exists()}
    for file, copy in new.items():
        with replacing(copy) as written:
            written.write(file.read_bytes())
    sentence = f"Copied {counted(len(new), 'file')}; {len(copies) - len(new)} were already there."
    first = command("train", "-c", str(Path(folder, "configs", "penguins.yaml")))
    return Result({"copied": sorted(map(str, new.values()))}, [Advice(None, sentence, [first])])
