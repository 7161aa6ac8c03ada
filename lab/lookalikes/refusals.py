"""Honest clients that a server keeps refusing: for files that it lacks, or for want of a password."""

from contextlib import suppress
from functools import partial

from lab.clients import FETCHERS, fetch, try_ftp_login
from lab.recipes import Plan, recipe
from lab.sandbox import PASSWORD, USER, scratch_file
from lab.servers.logins import serve_ftp
from lab.servers.site import ASSETS, PACKAGES, ROOT
from lab.servers.web import serve_site
from lab.stage import Stage


@recipe("broken-links", train={"python": 5, "wget": 3}, validation={"python": 1, "aria2c": 1}, test={"aria2c": 1})
def broken_links(stage: Stage) -> Plan:
    """A build that looks for each file in several places, or a site that has lost some of its images."""
    choose, rng = stage.choose, stage.rng
    site = serve_site(stage, tls_share=0.15)
    lost = choose.one("lost_share", (0.1, 0.2, 0.35, 0.5))
    paths = [
        f"/pool/{word}.deb"
        if rng.random() < lost
        else rng.choice((f"/pool/{rng.randrange(PACKAGES)}.deb", *[f"/assets/{rng.randrange(ASSETS)}.png"] * 4))
        for word in choose.words(choose.count("files", 40, 250))
    ]
    workers, each = choose.one("workers", (1, 1, 4, 6)), choose.one("files_a_connection", (1, 1, 20, 250))
    if stage.tool == "python":
        shares = [paths[n : n + each] for n in range(0, len(paths), each)]
        action = partial(stage.in_parallel, lambda share: fetch(site, *share, padding=120), shares, workers)
    else:
        listed = scratch_file("urls", *(site.url + path for path in paths))
        commands = {
            "wget": f"{FETCHERS['wget']} {'--no-http-keep-alive' * (each == 1)}",
            "aria2c": f"aria2c -q -j {workers} --check-certificate=false --allow-overwrite",
        }
        action = partial(stage.launch, f"{commands[stage.tool]} -i {listed}", check=False)
    return Plan(action, proof=site.requests, min_proof=25, packets=12_000)


@recipe("challenged", train={"curl": 4, "wget": 3}, validation={"curl": 1}, test={"wget": 1})
def challenged(stage: Stage) -> Plan:
    """Each request is first refused with a challenge, and then served, as with Basic, Digest or NTLM."""
    choose, rng = stage.choose, stage.rng
    site = serve_site(stage, tls_share=0, software=("nginx",))
    (ROOT / "private").symlink_to(ROOT / choose.one("folder", ("assets", "api")))
    names = sorted(path.name for path in (ROOT / "private").iterdir())[: choose.one("resources", (1, 20))]
    login = f"--anyauth -u {USER}:{PASSWORD}" if stage.tool == "curl" else f"--user {USER} --password {PASSWORD}"
    login += " -H Connection:close" * (stage.tool == "curl" and choose.chance("closing", 0.3))

    def act() -> None:
        for _ in stage.every(choose.span("pause", 0.05, 30), choose.count("calls", 30, 100), jitter=0.5):
            url = f"{site.url.removesuffix(site.prefix)}/private/{rng.choice(names)}"
            stage.launch(f"{FETCHERS[stage.tool]} {login} {url}")

    return Plan(act, proof=site.requests, min_proof=40)


@recipe("stale-client", train={"python": 5, "curl": 5}, validation={"python": 1, "wget": 1}, test={"curl": 1})
def stale_client(stage: Stage) -> Plan:
    """A forgotten job asks for one file that is gone, or tries one password that has expired, on its timer."""
    choose = stage.choose
    fault = choose.one("fault", ("gone", "expired", *["ftp"] * (stage.tool == "python")))
    if fault == "ftp":
        service = serve_ftp(stage)
        port, proof = service.port, service.failures
    else:
        site = serve_site(stage, tls_share=0.1)
        path, proof = f"{site.prefix}/v1/status" if fault == "gone" else "/private", site.requests

    def attempt() -> None:
        if fault == "ftp":
            try_ftp_login(stage.server, port, USER, "expired")
        elif stage.tool == "python":
            fetch(site, path, padding=80)
        else:
            stage.launch(f"{FETCHERS[stage.tool]} {site.url.removesuffix(site.prefix)}{path}", check=False)

    def act() -> None:
        for _ in stage.every(choose.one("period", (5, 10, 15, 30, 60, 300)), choose.count("turns", 25, 80)):
            with suppress(OSError):
                attempt()

    return Plan(act, min_flows=10, proof=proof, min_proof=10, seconds=60)
