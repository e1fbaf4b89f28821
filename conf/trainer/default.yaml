# Lightning's other arguments work too: docs/training.md lists them.
max_steps: null # overrides the budget

accelerator: auto # auto, cpu, gpu or mps; auto is a CUDA GPU if there is one
devices: 1 # GPUs or CPU processes on each node, which share data.batch_size; also auto, or [0,1]
num_nodes: 1
strategy: auto # auto, ddp or ddp_find_unused_parameters_true
threads: null # CPU threads of each process; null is OMP_NUM_THREADS, or a share of the cores
precision: auto # 32-true, bf16-mixed or 16-mixed; auto is bf16 where the hardware computes in it
compile: false
accumulate_grad_batches: 1 # micro-batches per batch: less memory, the same result

log_every_n_steps: 50 # the host synchronises with the device only this often
val_check_interval: null # in steps; null is ten times per run, at least 200 steps apart
enable_progress_bar: true
