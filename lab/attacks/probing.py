"""Web path probing: asking a site for many paths, most of which it does not have."""

from collections.abc import Callable
from functools import partial

from lab.clients import fetch, perl_words
from lab.recipes import Plan, recipe
from lab.sandbox import scratch_file
from lab.servers.site import PAGES
from lab.servers.web import serve_site
from lab.stage import Stage

PRESENT = ("admin", "login", "health", "api", "index.html")


@recipe(
    "path-probing",
    train={"dirb": 5, "gobuster": 6, "python": 4, "curl": 2},
    validation={"gobuster": 1, "dirb": 1, "ffuf": 2, "wfuzz": 2, "wget": 1},
    test={"dirb": 1, "dirsearch": 2, "perl": 1},
    plain_runs={"dirb": 2, "gobuster": 2},
)
def path_probing(stage: Stage) -> Plan:
    choose = stage.choose
    site = serve_site(stage)
    most = 150 if stage.tool == "curl" else 700 if site.tls or stage.tool in ("wfuzz", "dirsearch") else 3_000
    words = [*choose.words(choose.count("paths", 100, most)), *PRESENT]
    hits = min(PAGES, int(len(words) * choose.one("hit_share", (0, 0.01, 0.04))))
    words += [f"page{n}.html" for n in range(hits)]
    stage.rng.shuffle(words)
    file = scratch_file("words", *words)
    workers = choose.option("workers", (40 if stage.tool == "ffuf" else 10, 1, 2, 5, 20, 50))
    pause = choose.option("pause_ms", (0, 0, 0, 20, 150))
    commands = {
        "dirb": f"dirb {site.url}/ {file} -S -r {f'-z {pause}' * (pause > 0)}",
        "gobuster": f"gobuster dir -q -z -k -u {site.url} -w {file} -t {workers} --delay {pause}ms",
        "ffuf": f"ffuf -s -u {site.url}/FUZZ -w {file} -t {workers}",
        "wfuzz": f"wfuzz -w {file} -t {workers} --hc 404 {site.url}/FUZZ",
        "dirsearch": f"dirsearch -q -u {site.url}/ -e html -w {file} -t {workers} -o /dev/null",
        "perl": perl_words(file, workers, f"get(q({site.url}/) . $_)"),
        "wget": f"wget -q --spider --no-check-certificate -B {site.url}/ -i {file}",
    }
    action: Callable[[], object]
    gap = 0.0
    if stage.tool in commands:
        action = partial(stage.launch, commands[stage.tool], check=False)
    else:
        gap = choose.span("flow_gap", 0.2, 5) if choose.chance("slow", 0.3) else 0
        each = 1 if stage.tool == "curl" else choose.option("paths_a_connection", (1, 1, 20, 100))
        padding = choose.one("padding", (0, 100, 300, 800))

        def probe(first: int) -> None:
            if stage.tool == "curl":
                stage.launch(f"curl -gsk -o /dev/null {site.url}/{words[first]}", check=False)
            else:
                fetch(site, *(f"/{word}" for word in words[first : first + each]), padding=padding, until=stage.over)

        action = partial(stage.in_parallel, probe, range(0, len(words), each), choose.option("workers", (1, 1, 4, 16)))
    return Plan(action, stage.attack("web", site.port), proof=site.requests, min_proof=60, seconds=30, flow_gap=gap)
