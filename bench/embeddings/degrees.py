"""The degree distribution of 30Music: python -m bench.embeddings.degrees 30MUSIC.parquet PLOT.png"""

import sys

from bench.embeddings import music
from sidecart.models.embeddings.plots import plot_degrees

if __name__ == "__main__":
    plot_degrees(music.read(sys.argv[1]).sessions).savefig(sys.argv[2], dpi=90)
