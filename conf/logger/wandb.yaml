# metrics.csv, and Weights & Biases.
mode: auto # auto, online, offline or disabled; auto is online if logged in and reachable
project: chessexp
entity: null
tags: []
log_model: false # also store model.safetensors as an artifact
