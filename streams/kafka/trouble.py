"""The two clients' errors."""

import aiokafka.errors
import kafka.errors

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
