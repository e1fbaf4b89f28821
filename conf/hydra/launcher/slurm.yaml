# One job array. Every key of hydra-submitit-launcher can be set as hydra.launcher.KEY.
# State nodes and GPUs once, here (nodes, gpus_per_node) or under trainer: the other follows.
defaults: [submitit_slurm, _self_]

name: chessexp-${run.study}
partition: null
timeout_min: 240
cpus_per_task: 4
stderr_to_stdout: true
max_num_timeout: 20 # requeues at the time limit
