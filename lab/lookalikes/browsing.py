"""People on the web: one, many behind a gateway, many at one server, and through a proxy."""

import random
import time
from contextlib import suppress

from lab.addresses import endpoint
from lab.choices import log_uniform
from lab.clients import close_all, fetch, load_page, look_up
from lab.recipes import Plan, recipe
from lab.servers.names import NAMES
from lab.servers.site import ASSETS, PAGES, RECORDS
from lab.servers.web import Site, serve_site, start_nginx
from lab.stage import Stage


def _named_sites(stage: Stage, rng: random.Random, site: Site, own: int, most: int) -> list[Site]:
    """A page's own site and its third parties, looked up by name."""
    numbers = [own, *(rng.randrange(1, NAMES) for _ in range(rng.randint(0, most)))]
    return [Site(look_up(f"host{n}.example", stage.version), site.port, site.tls) for n in numbers]


@recipe(
    "browsing", train={"python": 9, "curl": 3}, validation={"python": 1, "wget": 1}, test={"python": 2, "aria2c": 1}
)
def browsing(stage: Stage) -> Plan:
    choose, rng = stage.choose, stage.rng
    site = serve_site(stage, tls_share=0.6)
    third_parties = choose.one("third_parties", (0, 0, 3, 8, 25))
    think_time = choose.span("think_time", 0.3, 25)
    favourites = rng.sample(range(1, NAMES), choose.one("sites", (1, 1, 3, 12)))

    def act() -> None:
        for _ in stage.every(think_time, choose.count("pages", 6, 30), jitter=0.95, fixed_rate=False):
            page = f"{site.url}/page{rng.randrange(PAGES)}.html"
            assets = [f"{site.url}/assets/{n}.png" for n in rng.sample(range(ASSETS), rng.randint(0, 12))]
            if stage.tool == "python":
                with suppress(OSError):
                    connections = load_page(rng, _named_sites(stage, rng, site, rng.choice(favourites), third_parties))
                    stage.clock.skip(log_uniform(rng, 0.05, think_time))
                    close_all(connections)
            else:
                commands = {
                    "curl": f"curl -gsk -Z --parallel-max 6 --remote-name-all {page} {' '.join(assets)}",
                    "wget": f"wget -q -p --no-check-certificate --delete-after {page}",
                    "aria2c": f"aria2c -q -Z -j 6 --check-certificate=false "
                    f"--allow-overwrite {page} {' '.join(assets)}",
                }
                stage.launch(commands[stage.tool])

    return Plan(act, min_flows=4, proof=site.requests, min_proof=6)


def _people(stage: Stage, site: Site, sources: list[str], gateway: bool, seconds: float) -> None:
    """Each source is one person's page view or API call, at a random moment."""
    began = time.monotonic()
    arrivals = sorted((stage.rng.uniform(0, seconds), source) for source in sources)

    def person(arrival: tuple[float, str]) -> None:
        moment, source = arrival
        rng = random.Random(moment)
        stage.over.wait(began + moment - time.monotonic())
        sites = _named_sites(stage, rng, site, round(log_uniform(rng, 1, NAMES - 1)), 3) if gateway else [site]
        if rng.random() < 0.45:
            fetch(sites[0], f"/api/{rng.randrange(RECORDS)}", padding=rng.randint(50, 700), source=source)
        else:
            connections = load_page(rng, sites, source)
            stage.over.wait(log_uniform(rng, 0.02, 6))
            close_all(connections)

    stage.in_parallel(person, arrivals, workers=100)


def _crowd_plan(stage: Stage, site: Site, gateway: bool = False, clients: bool = True) -> Plan:
    views = stage.choose.count("views", 60, 160 if site.tls or gateway else 400)
    seconds = stage.choose.span("seconds", 2, 25)
    people = stage.crowd(max(10, views // stage.choose.one("views_each", (1, 2, 5)))) if clients else [""]
    sources = stage.rng.choices(people, k=views)
    return Plan(
        lambda: _people(stage, site, sources, gateway, seconds), min_flows=40, proof=site.requests, min_proof=40
    )


@recipe("busy-server", train={"python": 7}, validation={"python": 2}, test={"python": 2})
def busy_server(stage: Stage) -> Plan:
    return _crowd_plan(stage, serve_site(stage, tls_share=0.4))


@recipe("gateway", train={"python": 5}, validation={"python": 1}, test={"python": 2})
def gateway(stage: Stage) -> Plan:
    return _crowd_plan(stage, serve_site(stage, tls_share=0.6, software=("nginx",)), gateway=True, clients=False)


@recipe("proxy", train={"nginx": 5}, validation={"nginx": 1}, test={"nginx": 1})
def proxy(stage: Stage) -> Plan:
    """Many people use a proxy, and the backend sees them all as one address."""
    backend = serve_site(stage, tls_share=0)
    pooled = stage.choose.one("pooled", (False, False, True))
    upstream = f"upstream backend {{ server {endpoint(backend.address, backend.port)}; {'keepalive 16;' * pooled} }}"
    reuse = 'proxy_http_version 1.1; proxy_set_header Connection "";' * pooled
    start_nginx(stage.client, {80: False}, f"location / {{ proxy_pass http://backend; {reuse} }}", upstream)
    # The people are on the proxy's own host, so the capture sees only the backend's side.
    plan = _crowd_plan(stage, Site(stage.client.address(), 80, False, backend.requests), clients=False)
    plan.min_flows = 2
    return plan


@recipe("one-direction", train={"python": 5}, validation={"python": 1}, test={"python": 2})
def one_direction(stage: Stage) -> Plan:
    scripts = {"browsing": browsing, "busy-server": busy_server, "gateway": gateway}
    plan = scripts[stage.choose.one("traffic", ("browsing", *scripts))](stage)
    plan.one_direction = True
    return plan
