"""The worker as a Faust app: `faust -A sidecart.streams.app worker`. A shop imports it to add agents of its own."""

from sidecart.streams.runtime.apps import WorkerApp
from sidecart.streams.settings import settings_from_environment

app = WorkerApp(settings_from_environment())
