"""The learner as a Faust app: `faust -A sidecart.streams.learner_app worker`."""

from sidecart.streams.command import keep_to_one_core

keep_to_one_core()

from sidecart.streams.runtime.apps import LearnerApp  # noqa: E402 - numpy reads the thread count as it is imported.
from sidecart.streams.settings import settings_from_environment  # noqa: E402

app = LearnerApp(settings_from_environment())
