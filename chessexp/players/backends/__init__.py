"""What runs a network for a player: torch, or onnxruntime on its exported graph."""
