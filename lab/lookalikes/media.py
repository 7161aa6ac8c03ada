"""What pages and players fetch by themselves: tracking pixels, tiles, thumbnails and video segments."""

from contextlib import closing

from lab.choices import log_uniform
from lab.clients import fetch, http_connection, request
from lab.recipes import Plan, recipe
from lab.servers.site import add_files
from lab.servers.web import serve_site
from lab.stage import Stage


@recipe("telemetry", train={"python": 8}, validation={"python": 2}, test={"python": 1})
def telemetry(stage: Stage) -> Plan:
    """Events as they happen: a slightly varying request, and always the same reply."""
    choose, rng = stage.choose, stage.rng
    site = serve_site(stage, tls_share=0.6)
    keep_alive = choose.one("keep_alive", (True, False))
    size, spread = choose.count("request", 150, 1_500), choose.one("spread", (4, 30, 300))
    pause, burst = choose.span("pause", 1, 30), choose.one("burst", (1, 1, 4, 10))

    def act() -> None:
        with closing(http_connection(site)) as connection:
            for _ in range(choose.count("events", 40, 160) // burst + 4):
                for _ in range(rng.randint(1, burst)):
                    request(connection, "/health", padding=size + rng.randrange(spread))
                    if not keep_alive:
                        connection.close()
                stage.clock.skip(rng.expovariate(1 / pause))
                if stage.over.is_set():
                    return

    return Plan(act, proof=site.requests, min_proof=15)


@recipe("tiles", train={"python": 6, "curl": 2}, validation={"python": 1, "aria2c": 1}, test={"python": 1})
def tiles(stage: Stage) -> Plan:
    """A map or a gallery: dozens of images of nearly one size, at once."""
    choose, rng = stage.choose, stage.rng
    site = serve_site(stage, tls_share=0.4)
    size, spread = choose.count("tile_size", 1_500, 20_000), choose.one("spread", (1.05, 1.3, 2))
    paths = add_files("tiles", [size * log_uniform(rng, 1 / spread, spread) for _ in range(100)])
    each, padding = choose.one("tiles_a_connection", (1, 1, 1, 15)), choose.count("padding", 200, 1_100)
    commands = {
        "curl": f"curl -gsk -Z --parallel-max 6 --remote-name-all {'-H Connection:close' * (each == 1)}",
        "aria2c": "aria2c -q -Z -j 6 --check-certificate=false --allow-overwrite",
    }

    def act() -> None:
        for _ in stage.every(choose.span("pause", 2, 20), choose.one("views", (1, 2, 4)), 0.8, fixed_rate=False):
            shown = rng.sample(paths, rng.randint(40, 100))
            if stage.tool == "python":
                shares = [shown[n : n + each] for n in range(0, len(shown), each)]
                stage.in_parallel(lambda share: fetch(site, *share, padding=padding), shares, 6)
            else:
                stage.launch(f"{commands[stage.tool]} {' '.join(site.url + path for path in shown)}")

    return Plan(act, proof=site.requests, min_proof=30)


@recipe("video", train={"python": 5}, validation={"python": 1}, test={"python": 1})
def video(stage: Stage) -> Plan:
    """A player fetches a segment every few seconds and, if the stream is live, its playlist too."""
    choose = stage.choose
    site = serve_site(stage, tls_share=0.6)
    size = choose.count("segment_size", 30_000, 300_000)
    paths = add_files("video", [size * stage.rng.uniform(0.7, 1.3) for _ in range(choose.count("segments", 20, 50))])
    live, keep_alive = choose.one("live", (True, False)), choose.one("keep_alive", (True, True, False))

    def act() -> None:
        with closing(http_connection(site)) as connection:
            for turn in stage.every(choose.one("period", (2, 4, 6, 10)), len(paths), jitter=0.03):
                for path in ["/api/0"] * live + [paths[turn]]:
                    request(connection, path, padding=400)
                    if not keep_alive:
                        connection.close()

    return Plan(act, proof=site.requests, min_proof=10, packets=15_000)
