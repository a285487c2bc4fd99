"""The Python API, which `import sidecart` gives. It runs the workers' engine on frames and files, without Kafka."""

from sidecart.streams.api.functions import evaluate, fit, load
from sidecart.streams.api.trained_model import TrainedModel
from sidecart.streams.engine.explanation import Explanation
from sidecart.streams.errors import SidecartError

__all__ = ["Explanation", "SidecartError", "TrainedModel", "evaluate", "fit", "load"]
