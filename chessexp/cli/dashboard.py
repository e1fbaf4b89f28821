"""`chessexp dashboard`: a study's comparison workspace in W&B."""

from pathlib import Path

from chessexp.cli.flags import Json
from chessexp.formatting import print_json


def dashboard(
    name: str,
    /,
    *,
    project: str | None = None,
    entity: str | None = None,
    dry_run: bool = False,
    json: Json = False,
) -> None:
    """Create a study's comparison workspace in W&B.

    example: chessexp dashboard winner_only --entity my-team

    :param name: the study's name, which is its W&B group, or its folder
    :param project: default: that of the folder's runs, or chessexp
    :param entity: default: that of the folder's runs, or your own
    :param dry_run: list the panels, without contacting W&B
    """
    from chessexp.studies.reporting.wandb_results import dashboard_sections
    from chessexp.studies.study_runs import read_config
    from chessexp.training.run_folder import OUTPUTS
    from chessexp.training.tracking import group_name, require_installed

    require_installed("wandb", "wandb_workspaces")
    from chessexp.training.tracking.workspace import save_workspace

    folder, stem = Path(name).expanduser(), name.removesuffix(".yaml").split("/")[-1]
    folder = folder if folder.is_dir() else OUTPUTS / stem
    config = next(filter(None, map(read_config, [folder, *sorted(folder.glob("*/"))])), {})
    study = config.get("run", {}).get("study") or stem
    project = project or config.get("logger", {}).get("project") or "chessexp"
    entity = entity or config.get("logger", {}).get("entity")

    sections = dashboard_sections(folder, name)
    url = None if dry_run else save_workspace(study, sections, project=project, entity=entity)
    if json:
        print_json({"study": study, "project": project, "sections": sections, "url": url})
    elif url:
        print(url)
    else:
        print(
            f"The workspace of the group {group_name(study)} in the project {project} would show:"
        )
        for heading, metrics in sections.items():
            print(f"  {heading}: {', '.join(metrics)}")
