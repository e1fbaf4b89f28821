"""The names of a model's files, known without importing torch."""

from pathlib import Path

MODEL_FILE = "model.safetensors"
GRAPH_SUFFIX = ".onnx"  # an exported graph lies beside its weights, under the same stem
PRETRAINED_PATH = Path(__file__).parent / "weights" / "pretrained.safetensors"
