"""Remake the graphs of the shipped models, after their weights or their architecture's code change.

python -m tools.pretrained_graph
"""

from chessexp.models.model_paths import GRAPH_SUFFIX, PRETRAINED_PATH
from chessexp.players.exporting import write_graph

if __name__ == "__main__":
    for weights in sorted(PRETRAINED_PATH.parent.glob("*.safetensors")):
        graph = weights.with_suffix(GRAPH_SUFFIX)
        difference = write_graph(weights, graph)
        print(f"{graph.name}: {graph.stat().st_size:,} bytes, within {difference:.0e} of torch")
