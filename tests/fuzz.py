"""Random damage to tables, configs and models. Each must give a result or a plain refusal.

The tests run a few seeded rounds of each. For more: python tests/fuzz.py KIND FIRST_SEED ROUNDS
"""

import io
import json
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from random import Random

import numpy as np
from store_models import MODELS
from tables import ROOT, mixed_frame, write, write_mixed

from mlcli.cli.app import run

SCRAPS = [
    *(b",", b";", b"\t", b'"', b'""', b"\n", b"\r", b"\r\n", b" ", b"\0", b"\xff", b"\xef\xbb\xbf"),
    *(b"NA", b"inf", b"1e999", b"-", b"007", b"1,5", b"2024-02-30", b"9" * 30, b"%", b"=1+1"),
    *(b": ", b"- ", b"[", b"]", b"{", b"}", b"&a ", b"*a", b"!!set ", b"#", b"|", b"~", b"0", b"."),
    *("é€\u202e".encode(), b"[/x]", b"\x1b[31m", b"True"),
]
VALUES = [
    None,
    True,
    -1,
    0,
    3,
    10**9,
    1.5,
    "",
    "x",
    [],
    [0],
    [[]],
    {},
    {"json": {}},
    {"float": "nan"},
]


def quietly(*arguments):
    """The exit status. Anything but a refusal is raised."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO())), redirect_stderr(io.StringIO()):
        return run([*map(str, arguments)])


def scratched(content, rng):
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = int(rng.random() ** 2 * len(content))
        old = rng.choice([0, 0, 1, 3, 20, len(content)])
        new = rng.choice([*SCRAPS, b"", content[at // 2 : at]])
        content = content[:at] + new + content[at + old :]
        if rng.random() < 0.1:
            content = content.replace(rng.choice([b",", b".", b"\n", b"e"]), rng.choice(SCRAPS))
    return content


def table(rng):
    frame = mixed_frame(rng.choice([3, 40]), 0).drop(columns=["amount", "grade"])
    frame["when"] = [f"{at % 28 + 1}/{at % 12 + 1}/2024" for at in range(len(frame))]
    frame["note"] = [f'{at % 7} "big", odd words' for at in range(len(frame))]
    if not Path("m.mlcli").exists():
        quietly("train", write_mixed("pair"), "-t", "pair", "-a", "naive-bayes", "-o", "m.mlcli")
    write(scratched(frame.to_csv(index=False, lineterminator="\n").encode(), rng))
    return rng.choice(
        [
            ["train", "data.csv", "-t", "pair", "-a", "naive-bayes", "-o", "new.mlcli"],
            ["train", "data.csv", "-a", "association-rules", "-o", "new.mlcli"],
            ["inspect", "data.csv"],
            ["predict", "m.mlcli", "data.csv"],
            ["evaluate", "m.mlcli", "data.csv"],
        ]
    )


def config(rng):
    text = rng.choice(sorted((ROOT / "configs").glob("*.yaml"))).read_bytes()
    lines = [line for line in text.splitlines(keepends=True) if not line.startswith(b"#")]
    write(
        scratched(b"".join(lines), rng).replace(b"../datasets", bytes(ROOT / "datasets")), "c.yaml"
    )
    command = ["batch", "c.yaml"] if b"grid" in text else ["train", "-c", "c.yaml"]
    return [*command, "--time-limit", 0.2, "--runs-dir", f"runs-{rng.random()}"]


def _places(value):
    """Every container and key in a JSON value."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


def model(rng, paths=None):
    """An edit of one value or array, in a file without its checksums."""
    path = rng.choice(paths or sorted(MODELS.glob("*/*.mlcli")))
    with zipfile.ZipFile(path) as archive:
        entries = {
            name: archive.read(name) for name in archive.namelist() if "checksums" not in name
        }
    document = json.loads(entries["model.json"])
    fields = document["saved" if document["format"] == 1 else "model"]["fields"]
    places = list(_places(rng.choice([fields, fields["model"], fields["model"]])))
    arrays = [owner for owner, key in places if key == "array"]
    if arrays and rng.random() < 0.6:
        entry = rng.choice(arrays)
        name = f"arrays/{entry['array']}" if document["format"] == 1 else entry["array"]
        array = np.frombuffer(entries[name], entry["dtype"]).reshape(entry["shape"]).copy()
        if array.size and rng.random() < 0.5:
            wild = np.array(rng.choice([-1, -2, 0, 1, 255, 10**6, -(10**6), 2**31 - 1]))
            array.flat[rng.randrange(array.size)] = wild.astype(array.dtype)
        else:
            shapes = [array[:0], array[1:], array[..., :1], array.T, array.ravel(), array[None]]
            array = rng.choice([*shapes, array.astype(rng.choice(["f4", "i1", "?"]))])
        entries[name] = array.tobytes()
        entry.update(dtype=array.dtype.name, shape=array.shape)
    else:
        owner, key = rng.choice(places)
        other, its_key = rng.choice(places)
        owner[key] = json.loads(json.dumps(rng.choice([*VALUES, other[its_key], other[its_key]])))
    with zipfile.ZipFile("edited.mlcli", "w") as archive:
        for name, content in (entries | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, content)
    (expected,) = MODELS.glob(f"{path.stem}.*.csv")
    return ["predict", "edited.mlcli", MODELS / expected.name.partition(".")[2]]


KINDS = {kind.__name__: kind for kind in (table, config, model)}


def one_round(kind, seed, **options):
    with warnings.catch_warnings(action="ignore"):
        return quietly(*KINDS[kind](Random(seed), **options))


if __name__ == "__main__":
    first, rounds = map(int, sys.argv[2:])
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for number in range(first, first + rounds):
            try:
                start = time.monotonic()
                status = one_round(sys.argv[1], number)
                if time.monotonic() > start + 3:
                    print(number, "was slow, and ended with", status, flush=True)
            except Exception as error:
                frame = traceback.extract_tb(error.__traceback__)[-1]
                print(
                    number, Path(frame.filename).name, frame.lineno, repr(error)[:150], flush=True
                )
