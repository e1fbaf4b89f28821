"""Remake the graph of the shipped model, after its weights or its architecture's code change.

python -m tools.pretrained_graph
"""

from chessexp.exporting.folder import write_graph
from chessexp.models.model_paths import GRAPH_SUFFIX, PRETRAINED_PATH

if __name__ == "__main__":
    graph = PRETRAINED_PATH.with_suffix(GRAPH_SUFFIX)
    difference = write_graph(PRETRAINED_PATH, graph)
    print(f"{graph.name}: {graph.stat().st_size:,} bytes, within {difference:.0e} of torch")
