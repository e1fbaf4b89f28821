"""`chessexp dashboard`: a study's comparison workspace in W&B."""

from collections.abc import Sequence
from pathlib import Path

from chessexp.cli.options import CommandParser, print_json


def main(arguments: Sequence[str]) -> None:
    parser = CommandParser("dashboard", example="chessexp dashboard winner_only --entity my-team")
    parser.add_argument("name", help="the study's name, which is its W&B group, or its folder")
    parser.add_argument("--project", help="default: that of the folder's runs, or chessexp")
    parser.add_argument("--entity", help="default: that of the folder's runs, or your own")
    parser.add_argument(
        "--dry-run", action="store_true", help="list the curves, without contacting W&B"
    )
    options = parser.parse_args(arguments)

    from chessexp.studies.study_runs import read_config
    from chessexp.training.tracking.workspace import CURVES, save_workspace

    folder = Path(options.name).expanduser()
    config = next(filter(None, map(read_config, [folder, *sorted(folder.glob("*/"))])), {})
    study = config.get("run", {}).get("study") or options.name.removesuffix(".yaml").split("/")[-1]
    project = options.project or config.get("logger", {}).get("project") or "chessexp"
    entity = options.entity or config.get("logger", {}).get("entity")

    url = None if options.dry_run else save_workspace(study, project=project, entity=entity)
    if options.json:
        print_json({"study": study, "project": project, "sections": CURVES, "url": url})
    elif url:
        print(url)
    else:
        print(f"The workspace of the group {study} in the project {project} would show:")
        for name, metrics in CURVES.items():
            print(f"  {name}: {', '.join(metrics)}")
