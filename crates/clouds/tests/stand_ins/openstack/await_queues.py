"""Wait for the services that have no port: a message to a missing queue is lost."""

import time

import amqp

QUEUES = [
    "cinder-scheduler",
    "cinder-volume",
    "compute.fake1",
    "compute.fake2",
    "conductor",
    "engine",
    "engine_worker",
    "scheduler",
]


def has_consumer(connection: amqp.Connection, queue: str) -> bool:
    """Tell whether a service reads the queue."""
    try:
        with connection.channel() as channel:
            return bool(channel.queue_declare(queue, passive=True).consumer_count)
    except amqp.NotFound:
        return False


def main() -> None:
    """Wait for every queue."""
    with amqp.Connection("127.0.0.1") as connection:
        for queue in QUEUES:
            while not has_consumer(connection, queue):
                time.sleep(0.3)


if __name__ == "__main__":
    main()
