"""File, desktop, mail and database logins. Guessing and its honest twin share the servers, the clients and the pace."""

from collections.abc import Callable
from functools import partial

from lab.addresses import endpoint
from lab.servers.databases import serve_mariadb, serve_postgresql, serve_redis
from lab.servers.logins import LoginService
from lab.servers.mail import serve_mail
from lab.servers.windows import SHARE, SMB_CONFIG, serve_rdp, serve_smb
from lab.stage import Stage

#: By client: the command line that logs in once, does a little work if it may, and leaves.
CLIENTS = {
    "smbclient": f"smbclient -s {SMB_CONFIG} //{{server}}/{SHARE} -p {{port}} -U {{user}}%{{password}} -c ls",
    "xfreerdp": "xfreerdp /v:{endpoint} /u:{user} /p:{password} /cert:ignore /sec:nla +auth-only /log-level:off",
    "curl": "curl -gsk -u {user}:{password} {protocol}://{endpoint}/",
    "mariadb": "mariadb --no-defaults -h {server} -P {port} -u {user} -p{password} -e 'select 1'",
    "psql": "env PGPASSWORD={password} psql -w -h {server} -p {port} -U {user} -d postgres -c 'select 1'",
    "redis-cli": "redis-cli --no-auth-warning -h {server} -p {port} -a {password} ping",
}
_DATABASES = {"mariadb": serve_mariadb, "psql": serve_postgresql, "redis-cli": serve_redis}
#: The most logins in a run of a client that is started afresh for each, and how many of them run at a time.
MOST_LOGINS, WORKERS = 60, (1, 1, 2, 4)


def _serve_database(stage: Stage) -> LoginService:
    known = ("mariadb", "psql") if stage.tool == "patator" else tuple(_DATABASES)
    return _DATABASES[stage.tool if stage.tool in _DATABASES else stage.choose.one("database", known)](stage)


def _serve_mail(stage: Stage) -> LoginService:
    return serve_mail(stage, ("imap", "pop3")) if stage.tool in ("medusa", "patator") else serve_mail(stage)


SERVERS: dict[str, Callable[[Stage], LoginService]] = {
    "smb": serve_smb,
    "rdp": serve_rdp,
    "mail": _serve_mail,
    "database": _serve_database,
}


def log_in(stage: Stage, service: LoginService, user: str) -> Callable[[str], None]:
    """The function that tries one password with the run's client."""
    ends = {"server": stage.server, "port": service.port, "endpoint": endpoint(stage.server, service.port)}
    command = partial(CLIENTS[stage.tool].format, protocol=service.protocol, user=user, **ends)
    return lambda password: stage.launch(command(password=password), check=False)
