"""The two Kafka clients' errors, and the schema registry's."""

import aiokafka.errors
import kafka.errors

from sidecart.streams.errors import SidecartError


class LeaderChanged(aiokafka.errors.KafkaError):
    """What was read since the last commit may come from two logs that do not agree."""


class RegistryUnavailable(SidecartError):
    """The schema registry gave no answer about a schema, so nothing can be said of the records that need it."""


KAFKA_TROUBLE = (aiokafka.errors.KafkaError, kafka.errors.KafkaError)
# Trying again would meet the same answer.
REFUSALS = (
    aiokafka.errors.TopicAuthorizationFailedError,
    aiokafka.errors.GroupAuthorizationFailedError,
    aiokafka.errors.TransactionalIdAuthorizationFailed,
    aiokafka.errors.ClusterAuthorizationFailedError,
    aiokafka.errors.MessageSizeTooLargeError,
    aiokafka.errors.RecordListTooLargeError,
    aiokafka.errors.InvalidSessionTimeoutError,
    aiokafka.errors.InconsistentGroupProtocolError,
)
