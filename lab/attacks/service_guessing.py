"""Password guessing on SMB, RDP, mail and database servers."""

from functools import partial

from lab.attacks.guessing import Guesser
from lab.logins import CLIENTS, MOST_LOGINS, SERVERS, WORKERS, log_in
from lab.recipes import Plan, recipe
from lab.stage import Stage

TOOLS = {  # in train, in validation and in test
    "smb": ({"hydra": 3, "smbclient": 2}, {"medusa": 2}, {"hydra": 1, "smbclient": 2, "patator": 1}),
    "rdp": ({"hydra": 3}, {"patator": 2}, {"hydra": 1, "xfreerdp": 1}),
    "mail": ({"hydra": 4, "curl": 2}, {"medusa": 2}, {"hydra": 1, "curl": 2, "patator": 1}),
    "database": (
        {"hydra": 5, "mariadb": 2, "psql": 2},
        {"redis-cli": 2},
        {"hydra": 1, "mariadb": 1, "psql": 1, "patator": 1},
    ),
}
#: What a tool calls a protocol, where that is not its usual name.
MODULES = {("medusa", "smb"): "smbnt", ("patator", "pop3"): "pop", ("patator", "postgres"): "pgsql"}


def service_guessing(name: str, stage: Stage) -> Plan:
    service = SERVERS[name](stage)
    if stage.tool in CLIENTS:
        guesser = Guesser(stage, service.port, MOST_LOGINS, WORKERS)
        return guesser.plan(log_in(stage, service, guesser.user), service.failures)
    guesser = Guesser(stage, service.port, 100, (4, 1, 2, 4, 8))
    module = MODULES.get((stage.tool, service.protocol), service.protocol)
    return guesser.plan(guesser.command(module), service.failures)


for _name, _tools in TOOLS.items():
    recipe(f"{_name}-guessing", *_tools)(partial(service_guessing, _name))
