"""An ensemble in a folder, through which processes share the work and a later run resumes it."""

import json
import time
from pathlib import Path

from skysift import _core
from skysift.geometry import File, Json
from skysift.options import EnsembleOptions
from skysift.results import Model, Weights, read_sky_for
from skysift.simulations.runner import Runner, settled
from skysift.simulations.summary import Ensemble, checked_count


def stored(path: Path, recipe: Json) -> Json | None:
    """A simulation's file, if it was made with these settings from these inputs."""
    try:
        content: Json = json.loads(path.read_bytes())
        return content if content["recipe"] == recipe else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def write_json(path: Path, content: Json, inputs: list[Path]) -> None:
    _core.check_outputs([path], inputs)
    _core.write_bytes(path, json.dumps(content, allow_nan=False).encode())


def run_in_folder(
    files: tuple[File, File, File | None],
    folder: File,
    count: int,
    foregrounds: File,
    options: EnsembleOptions,
    share: tuple[int, int] = (0, 1),
) -> Ensemble | None:
    """`files` are the sky, the weights and any model; `share` is this process's rank, and how many
    there are. Whichever finds every simulation done writes the summary, and returns it."""
    count, folder = checked_count(count), Path(folder)
    _core.check_folder(folder)
    weights = Weights.load(files[1])
    model = None if files[2] is None else Model.load(files[2])
    field = weights._record.header["options"]["field"]
    sky = read_sky_for(files[0], field, model)
    named = foregrounds in ("matched", "none")
    others = str(foregrounds) if named else read_sky_for(foregrounds, field, model)
    sources = (sky, weights, model, others)
    inputs = [path for one in sources for path in getattr(one, "_files", [])]
    recipe = _core.provenance("ensemble", settled(options))
    recipe |= {"foregrounds": others if named else "given", "files": _core.fingerprint(inputs)}

    paths = [folder / f"simulation{index}.json" for index in range(count)]
    wanted = [k for k in range(share[0], count, share[1]) if not stored(paths[k], recipe)]
    if wanted:
        runner = Runner(sky, weights, model, others, options)
        folder.mkdir(exist_ok=True)
        start = last = time.monotonic()
    for done, index in enumerate(wanted, 1):
        content = {"recipe": recipe, "about": runner.about, "table": runner.run(index).tolist()}
        write_json(paths[index], content, inputs)
        if time.monotonic() > last + 5:
            last = time.monotonic()
            left = (last - start) / done * (len(wanted) - done)
            _core.note(f"simulation {done} of {len(wanted)}, {left:.0f} s left")

    found = [one for path in paths if (one := stored(path, recipe))]
    if len(found) < count:
        return None
    result = Ensemble.of(found[0]["about"], [content["table"] for content in found])
    write_json(folder / "ensemble.json", result.to_json() | {"files": recipe["files"]}, inputs)
    return result
