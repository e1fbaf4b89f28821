"""hydra-submitit-launcher's SLURM launcher, made to return as soon as it has submitted."""

import shlex
import sys
from collections.abc import Sequence
from typing import Any

import submitit
from hydra.core.singleton import Singleton
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
from hydra_plugins.hydra_submitit_launcher.submitit_launcher import SlurmLauncher
from omegaconf import DictConfig
from submitit.core.utils import FailedJobError

from chessexp.config.compose import Composer
from chessexp.errors import ChessexpError, one_line
from chessexp.studies.sweeping.jobs import Job
from chessexp.studies.sweeping.launchers import hydra_overrides, hydra_task
from chessexp.training.processes import import_path

SETUP = [
    "export SLURM_KILL_BAD_EXIT=1",  # or the other ranks would wait for a failed one
    "export SLURM_WAIT=0",  # or the site's WaitTime would kill the first rank while it judges
    'export SRUN_CPUS_PER_TASK="${SLURM_CPUS_PER_TASK:-1}"',  # SLURM 22.05 does not pass it on
]


class ArrayLauncher(SlurmLauncher):
    """Its own `launch` blocks until every job ends, and keeps their ids to itself."""

    def submit(self, jobs: Sequence[Job], composed: DictConfig, composer: Composer) -> None:
        self.setup(
            hydra_context=composer.context(composed), task_function=hydra_task, config=composed
        )
        executor = self._executor()
        calls = [
            (hydra_overrides(job), "hydra.sweep.dir", index, str(index), Singleton.get_state())
            for index, job in enumerate(jobs)
        ]
        try:
            submitted = executor.map_array(self, *zip(*calls, strict=True))
        except FailedJobError as error:
            raise ChessexpError(
                f"SLURM refused the jobs: {one_line(error)}. Check the hydra.launcher settings."
            ) from error
        for job, entry in zip(jobs, submitted, strict=True):
            first_task = entry.task(0) if entry.num_tasks > 1 else entry
            job.slurm_id, job.log = entry.job_id, str(first_task.paths.stdout)
            job.write()

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        # Hydra swallows a task's failure, and SLURM would then record the job as completed.
        if not super().__call__(*arguments, **keywords).return_value:
            sys.exit(1)

    def _executor(self) -> submitit.AutoExecutor:
        settings = dict(self.params)
        executor = submitit.AutoExecutor(
            settings.pop("submitit_folder"),
            cluster="slurm",
            slurm_python=f"{shlex.quote(sys.executable)} -P",  # as the chessexp command starts
            slurm_max_num_timeout=settings.pop("max_num_timeout"),
        )
        exports = [f"export {name}={shlex.quote(value)}" for name, value in import_path().items()]
        settings["setup"] = [*SETUP, *exports, *(settings["setup"] or [])]
        settings["additional_parameters"] = {"requeue": True, **settings["additional_parameters"]}
        generic = BaseQueueConf.__dataclass_fields__
        executor.update_parameters(
            **{key if key in generic else f"slurm_{key}": value for key, value in settings.items()}
        )
        return executor
