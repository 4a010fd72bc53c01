"""An Octavia provider that reports every change as done and forwards no traffic."""

import functools
import threading
import time

from octavia.api.drivers.driver_agent.driver_updater import DriverUpdater
from octavia.api.drivers.noop_driver.driver import NoopProviderDriver
from octavia.db import api, models
from octavia_lib.api.drivers import exceptions

MODELS = {
    "loadbalancers": models.LoadBalancer,
    "listeners": models.Listener,
    "pools": models.Pool,
    "members": models.Member,
    "healthmonitors": models.HealthMonitor,
}
OUTCOMES = {
    "PENDING_CREATE": "ACTIVE",
    "PENDING_UPDATE": "ACTIVE",
    "PENDING_DELETE": "DELETED",
}


def finish_changes() -> None:
    """Give everything that is pending its outcome, for ever."""
    while True:
        time.sleep(0.3)
        with api.session().begin() as session:
            statuses = {
                kind: [
                    {"id": key, "provisioning_status": OUTCOMES[status]}
                    for key, status in session.query(
                        model.id, model.provisioning_status
                    )
                    if status in OUTCOMES
                ]
                for kind, model in MODELS.items()
            }
        if any(statuses.values()):
            print(DriverUpdater().update_loadbalancer_status(statuses), flush=True)


@functools.cache
def start_finishing() -> None:
    """Start the one thread."""
    threading.Thread(target=finish_changes, daemon=True).start()


class NoBalancers(NoopProviderDriver):
    """Octavia's own no-op provider leaves everything pending."""

    def create_vip_port(self, *_arguments: object) -> None:
        """Leave it to Octavia, which makes a real port."""
        start_finishing()
        raise exceptions.NotImplementedError
