"""`chessexp train`"""

import chessexp
from chessexp.cli.hydra_command import (
    Cfg,
    ConfigDir,
    Jobs,
    Launching,
    Multirun,
    Override,
    single_config,
)


def train(
    *overrides: Override,
    config_dir: ConfigDir = None,
    cfg: Cfg = None,
    multirun: Multirun = False,
    jobs: Jobs = Launching(),
) -> None:
    """Train one model.

    common settings (--cfg job prints them all):
      model=squares|encoder|decoder|sequence  size=tiny|small|base  optim=muon|adamw
      data.source=GAMES.pgn      games to prepare first (default: the sample)
      data.dir=DIR               a prepared folder, [DIR1,DIR2] or 'months/*'
      data/filter=winner_only    or single keys, such as data.filter.min_elo=2400
      budget.epochs=2            or budget.positions=N, or trainer.max_steps=N
      trainer.devices=2          GPUs or CPU processes; they share data.batch_size
      init_from=RUN              fine-tune, at a tenth of the default optim.lr
      hydra.run.dir=RUN          the run folder (default: named by the settings)
      trainer.fast_dev_run=true  Lightning's arguments go under trainer

    The same command again continues an interrupted run. After an edit to the
    model's code it trains again; run.reuse=true keeps the old result, and
    run.fresh=true always starts anew.

    example: chessexp train model=decoder data.source=games.pgn budget.epochs=2
    """
    config = single_config("train", overrides, config_dir, jobs, multirun, show=bool(cfg))
    if config is None:
        return
    summary = chessexp.train(config)
    if "metrics" not in summary:  # a further rank
        return
    metrics, scores = summary["metrics"], "not validated"
    if "val/loss" in metrics:
        scores = (
            f"top-1 {metrics['val/top1']:.1%}, top-3 {metrics['val/top3']:.1%} and log loss "
            f"{metrics['val/loss']:.3f} on {metrics['val/positions']:,.0f} held-out positions"
        )
    print(
        f"{summary['folder'] or 'fast_dev_run'}: {scores}, after {summary['positions_seen']:,} "
        f"positions at {summary['positions_per_second']:,.0f}/s"
        + (f"; {summary['stopped_early']}" if summary.get("stopped_early") else "")
    )
