"""Periodic check-ins with jitter: the timing of a bot that asks for orders, with empty messages."""

from contextlib import suppress

from lab.clients import fetch, knock, relay
from lab.recipes import Plan, recipe
from lab.servers.sockets import open_ports
from lab.servers.web import serve_site
from lab.stage import Stage


@recipe(
    "check-in",
    train={"python": 9, "curl": 5},
    validation={"python": 1, "wget": 2, "socat": 2},
    test={"curl": 1, "ncat": 2},
)
def check_in(stage: Stage) -> Plan:
    choose, rng = stage.choose, stage.rng
    period = choose.span("period", 5, 300)
    jitter = choose.one("jitter", (0.05, 0.1, 0.2, 0.3, 0.5))
    turns = choose.count("turns", 25, 90)
    size = choose.count("message", 20, 500)
    piped = stage.tool in ("socat", "ncat")
    raw = choose.note("raw_tcp", piped or (stage.tool == "python" and rng.random() < 0.35))
    if raw:
        port = choose.one("port", (443, 4444, 8080, rng.randint(1025, 30_000)))
        proof = open_ports(stage, tcp=[port], reply=(16, 60))
    else:
        site = serve_site(stage, tls_share=0.5)
        port, proof = site.port, site.requests
        stage.public_site = None

    def call(path: str, upload: int) -> None:
        body = "x" * upload
        if piped:
            stage.launch(f"sh -c 'echo {'x' * (size + upload)} | {relay(stage.tool, stage.server, port)} >/dev/null'")
        elif raw:
            with suppress(OSError):
                knock(stage.server, port, 3, bytes(size + upload), listen=True)
        elif stage.tool == "python":
            fetch(site, path, body=body.encode() or None, padding=size)
        elif stage.tool == "curl":
            stage.launch(f"curl -gsk -o /dev/null -b id={'c' * size} {f'-d {body}' * (upload > 0)} {site.url}{path}")
        else:
            stage.launch(
                f"wget -q --no-check-certificate -O /dev/null {f'--post-data {body}' * (upload > 0)} {site.url}{path}"
            )

    def act() -> None:
        orders = choose.one("order_share", (0, 0.05, 0.15))
        for _ in stage.every(period, turns, jitter, fixed_rate=False):
            if rng.random() < orders:
                call(f"/api/{rng.randrange(10)}", 0)
                call("/health", rng.randint(200, 8_000))
            else:
                call("/health", 0)

    return Plan(act, stage.attack("bot", port), min_flows=20, proof=proof, min_proof=20, seconds=60)
