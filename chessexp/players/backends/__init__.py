"""What runs a network for a player: torch, or onnxruntime on its exported graph."""

import os

# Unless told so before it is imported, onnxruntime reports its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
