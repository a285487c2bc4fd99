"""The two clients' errors."""

import aiokafka.errors
import kafka.errors


class LeaderChanged(aiokafka.errors.KafkaError):
    """What was read since the last commit may come from two logs that do not agree."""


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
