"""Moving files: passive FTP, package mirrors, crawlers, bulk downloads and scripted SSH."""

import ftplib
from contextlib import closing
from functools import partial

from lab.addresses import endpoint
from lab.recipes import Plan, recipe
from lab.sandbox import PASSWORD, USER, scratch_file
from lab.servers.daemons import log_path, start_daemon
from lab.servers.logins import SSH_OPTIONS, plink, serve_ftp, serve_ssh
from lab.servers.site import ASSETS, PACKAGES, ROOT
from lab.servers.web import serve_site
from lab.stage import Stage


@recipe(
    "passive-ftp",
    train={"lftp": 3, "curl": 2, "python": 3},
    validation={"wget": 2, "tnftp": 1},
    test={"ncftp": 1, "lftp": 1},
)
def passive_ftp(stage: Stage) -> Plan:
    """Each file comes over a new connection to a new port, as in a scan."""
    choose = stage.choose
    service = serve_ftp(stage)
    files = [f"assets/{n}.png" for n in stage.rng.sample(range(ASSETS), choose.count("files", 20, ASSETS))]
    url = f"ftp://{USER}:{PASSWORD}@{endpoint(stage.server, service.port)}"
    urls = " ".join(f"{url}/{name}" for name in files)
    commands = {
        "lftp": f"lftp -c 'open {url}; mirror -P {choose.option('workers', (1, 2, 4, 8))} assets assets'",
        "curl": f"curl -gs --remote-name-all {urls}",
        "wget": f"wget -q -r {url}/assets/",
        "ncftp": f"ncftpget -V -F -u {USER} -p {PASSWORD} -P {service.port} {stage.server} . {' '.join(files)}",
        "tnftp": f"tnftp -V -p -i '{url}/assets/*'",
    }

    def download() -> None:
        with closing(ftplib.FTP(timeout=10)) as ftp:
            ftp.connect(stage.server, service.port)
            ftp.login(USER, PASSWORD)
            for turn in stage.every(choose.span("pause", 0.01, 3), len(files), jitter=0.9, fixed_rate=False):
                ftp.retrbinary(f"RETR {files[turn]}", len)

    action = download if stage.tool == "python" else partial(stage.launch, commands[stage.tool])
    return Plan(action, min_flows=12, proof=service.successes, min_proof=10)


@recipe("package-mirror", train={"curl": 3, "wget": 3}, validation={"aria2c": 1}, test={"aria2c": 1, "lftp": 1})
def package_mirror(stage: Stage) -> Plan:
    site = serve_site(stage)
    urls = [
        f"{site.url}/pool/{n}.deb"
        for n in stage.rng.sample(range(PACKAGES), stage.choose.count("packages", 15, PACKAGES))
    ]
    workers = stage.choose.option("workers", (1, 3, 5, 10))
    commands = {
        "curl": f"curl -gsk -Z --parallel-max {workers} --remote-name-all {' '.join(urls)}",
        "wget": f"wget -q --no-check-certificate "
        f"{stage.choose.option('reuse', ('', '--no-http-keep-alive'))} {' '.join(urls)}",
        "aria2c": f"aria2c -q -j {workers} --check-certificate=false -i {scratch_file('urls', *urls)}",
        "lftp": f"lftp -c 'set ssl:verify-certificate no; get {' '.join(urls)}'",
    }
    return Plan(partial(stage.launch, commands[stage.tool]), proof=site.requests, min_proof=10, packets=12_000)


@recipe("crawler", train={"wget": 5}, validation={"wget": 1}, test={"wget": 1})
def crawler(stage: Stage) -> Plan:
    site = serve_site(stage)
    manners = stage.choose.option("manners", ("", "--no-http-keep-alive", "-w 0.2 --random-wait", "--spider", "-R png"))
    # wget reports the site's broken links in its exit status.
    action = partial(stage.launch, f"wget -q -m --no-check-certificate {manners} {site.url}/", check=False)
    return Plan(action, proof=site.requests, min_proof=25, seconds=30)


@recipe(
    "bulk-transfer", train={"curl": 2, "iperf3": 4}, validation={"aria2c": 1, "wget": 1}, test={"axel": 1, "iperf3": 1}
)
def bulk_transfer(stage: Stage) -> Plan:
    choose = stage.choose
    if stage.tool == "iperf3":
        start_daemon(stage.target, "iperf3 -s", 5201, log_path("iperf3", 5201))
        shape = (
            f"-P {choose.one('streams', (1, 1, 4, 10))} {choose.one('direction', ('', '-R'))} "
            f"-b {choose.count('mbit', 2, 100)}M"
        )
        return Plan(partial(stage.launch, f"iperf3 -c {stage.server} -t 5 {shape}"), min_packets=200, packets=15_000)
    url = serve_site(stage).url + "/image.iso"
    commands = {
        "curl": f"curl -gsk -O --limit-rate {choose.count('mbyte', 1, 50)}M {url}",
        "wget": f"wget -q --no-check-certificate {url}",
        "axel": f"axel -q -k -n 6 {url}",
        "aria2c": f"aria2c -q -x 8 -s 8 -k 1M --check-certificate=false {url}",
    }
    return Plan(partial(stage.launch, commands[stage.tool]), min_packets=80, seconds=20, packets=15_000)


@recipe(
    "scripted-ssh",
    train={"ssh": 5, "scp": 3, "rsync": 2},
    validation={"ssh": 1, "sftp": 1, "dbclient": 1},
    test={"plink": 1, "rsync": 1},
)
def scripted_ssh(stage: Stage) -> Plan:
    """A deployment or backup script: many logins in a row, and all succeed."""
    choose, rng = stage.choose, stage.rng
    service = serve_ssh(stage, ("sshd-pam", "sshd", "dropbear") if stage.tool == "ssh" else ("sshd-pam", "sshd"))
    port, account = service.port, f"{USER}@{stage.server}"
    output = choose.one("most_output", (10, 600, 20_000))

    def act() -> None:
        for _ in stage.every(
            choose.span("period", 0.2, 60), choose.count("logins", 6, 25), choose.one("jitter", (0, 0.8))
        ):
            file = f"{ROOT}/assets/{rng.randrange(ASSETS)}.png"
            work = f"'sleep {rng.choice((0, 0, 0.05, 0.4))}; head -c {rng.randrange(output)} /dev/zero | od -v -An'"
            commands = {
                "ssh": f"ssh {SSH_OPTIONS} -p {port} {account} {work}",
                "dbclient": f"dbclient -y -y -p {port} {account} {work}",
                "scp": f"scp -q {SSH_OPTIONS} -P {port} {file} {account}:",
                "sftp": f"sftp -q {SSH_OPTIONS} -P {port} {account}:{file}",
                "rsync": f"rsync -a -e 'ssh {SSH_OPTIONS} -p {port}' {file} {account}:",
            }
            if stage.tool == "plink":
                stage.launch(plink(PASSWORD, f"-p {port} {account} {work}"))
            else:
                stage.launch(f"sshpass -p {PASSWORD} {commands[stage.tool]}")

    return Plan(act, min_flows=4, proof=service.successes, min_proof=4)


@recipe("mistyped-password", train={"ssh": 3}, validation={"ssh": 1}, test={"ssh": 1})
def mistyped_password(stage: Stage) -> Plan:
    service = serve_ssh(stage)
    tries = [*stage.choose.words(stage.choose.one("mistakes", (1, 2, 3, 4))), PASSWORD]
    login = f"ssh {SSH_OPTIONS} -o NumberOfPasswordPrompts=1 -p {service.port} {USER}@{stage.server}"

    def act() -> None:
        for turn in stage.every(8, len(tries), jitter=0.6, fixed_rate=False):
            stage.launch(
                f"sshpass -p {tries[turn]} {login} 'for n in 1 2 3 4 5; do ls /etc; sleep 1; done'", check=False
            )

    return Plan(act, min_flows=2, proof=service.successes)
