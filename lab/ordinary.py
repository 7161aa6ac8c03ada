"""The ordinary traffic around a run. The acting client has its share, but never to the target."""

import time
from contextlib import suppress

from lab.addresses import RESOLVER
from lab.choices import log_uniform
from lab.clients import close_all, fetch, load_page, look_up
from lab.servers.names import NAMES, start_dnsmasq
from lab.servers.site import PACKAGES, RECORDS, build_site
from lab.servers.web import Site, start_nginx
from lab.stage import Stage

#: Real seconds for a visit's last packets to cross the link to elsewhere.
SETTLE = 0.12


def open_elsewhere(stage: Stage) -> None:
    build_site(stage.choose)
    stage.elsewhere.ip(f"address add {RESOLVER}/32 dev eth0")
    start_dnsmasq(stage.elsewhere)
    start_nginx(stage.elsewhere, {80: False, 443: True})


def make_visits(stage: Stage, count: int) -> list[float]:
    """Record visits one after another, and return when each began. They are spread over the run later."""
    starts = []
    favourites = stage.rng.sample(range(1, NAMES), 25)
    for _ in range(count):
        starts.append(time.time())
        host = stage.rng.choice([stage.client, stage.client, *stage.bystanders])
        with host.enter(), suppress(OSError):
            _visit(stage, favourites, may_use_target=host is not stage.client)
        time.sleep(SETTLE + stage.clock.settle)
    return starts


def _visit(stage: Stage, favourites: list[int], may_use_target: bool) -> None:
    rng = stage.rng
    version = rng.choice((4, stage.version))
    errand = rng.choice(("page", "page", "page", "api", "download"))
    numbers = rng.sample(favourites, rng.choice((1, 1, 2, 3, 5)) if errand == "page" else 1)
    port = rng.choice((443, 443, 443, 80))
    sites = [Site(look_up(f"site{n}.example", version), port, port == 443) for n in numbers]
    if may_use_target and stage.public_site and rng.random() < 0.6:
        sites[0] = Site(stage.server, *stage.public_site)
    if errand == "api":
        fetch(sites[0], f"/api/{rng.randrange(RECORDS)}", body=bytes(rng.randint(20, 900)), padding=120)
    elif errand == "download":
        fetch(sites[0], f"/pool/{rng.randrange(PACKAGES)}.deb", padding=60)
    else:
        connections = load_page(rng, sites)
        time.sleep(SETTLE)
        stage.clock.skip(log_uniform(rng, 0.5, 60))
        close_all(connections)
