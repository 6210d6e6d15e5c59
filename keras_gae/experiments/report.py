"""The page of tables, verdicts and figures, made from a folder of results."""

import json
import os
import re
from importlib import resources
from pathlib import Path
from string import Template

from keras_gae._internal.atomic import replacing
from keras_gae.experiments import controls, droniou_sigaud, lattner_grachten
from keras_gae.experiments.markdown import Results, table
from keras_gae.experiments.recipes import RECIPES

QUICK_WARNING = (
    "**These are quick runs, of seconds, on built-in digits in place of MNIST and NORB. They check "
    "that the code works; their figures and verdicts say nothing about the papers.**\n\n"
)


def write_report(folder: str | Path, page: str | Path) -> None:
    """Write the Markdown `page` from the `NAME.json` files of `folder`, and its plots there."""
    folder, page = Path(folder), Path(page)
    paths = {name: folder / f"{name}.json" for name in RECIPES}
    results = {name: json.loads(path.read_text()) for name, path in paths.items() if path.exists()}
    template = Template(resources.files(__package__).joinpath("report.md").read_text("utf-8"))
    text = template.substitute(
        lattner_grachten.sections(results, folder) | droniou_sigaud.sections(results, folder),
        **controls.sections(results),
        runs=_runs(results),
        warning=QUICK_WARNING * any(r["settings"]["quick"] for r in results.values()),
    )
    relative = Path(os.path.relpath(folder, page.parent)).as_posix()
    with replacing(page) as draft:
        draft.write_text(text.replace("](FOLDER/", f"]({relative}/"), "utf-8")


def _runs(results: Results) -> str:
    groups: dict[str, list[dict]] = {}
    for name, result in results.items():
        group = name.rsplit("-", 3 if name.startswith("dots") else 2)[0]
        group = re.sub(r"^(step|pool|tried)-.*", r"\1", group)
        groups.setdefault(group, []).append(result)

    def distinct(values: list) -> str:
        return ", ".join(map(str, sorted(set(values))))

    return table(
        ["Recipes", "Runs", "Factors", "Code", "Epochs", "Batch", "Backend"],
        [
            [
                f"`{group}-*`",
                len(runs),
                *(distinct([run[key] for run in runs]) for key in ("factors", "mappings")),
                *(distinct([r["settings"][key] for r in runs]) for key in ("epochs", "batch_size")),
                distinct([run["backend"] for run in runs]),
            ]
            for group, runs in groups.items()
        ],
    )
