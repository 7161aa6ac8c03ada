"""What a sensor settles before it reads any traffic: whose rights it runs with, and where it keeps its state."""

import logging
import os
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from flowhawk.engine.config import Config
from flowhawk.engine.outputs import check_outputs, output_files
from flowhawk.engine.state import KeptState
from flowhawk.engine.state_files import LockedError, StateFiles
from flowhawk.engine.state_folder import Owner, default_state_folder, make_state_folder
from flowhawk.schema.errors import InputError
from flowhawk.schema.files import Files, real_path
from flowhawk.schema.tally import Tally
from flowhawk.sensor import privileges
from flowhawk.sensor.privilege_helper import PrivilegeHelper
from flowhawk.sources.source import Source

log = logging.getLogger("flowhawk")


class Rights:
    """Gives up root in steps. Making one checks the outputs, and starts the privilege helper if one is needed."""

    def __init__(self, config: Config, source: Source) -> None:
        self._source, self._drops = source, source.gives_up_root and sys.platform == "linux"
        account = self._account = privileges.unprivileged_account(config.user) if self._drops else None
        self.owner: Owner | None = (account.uid, account.gid) if account else None
        self._new_folder = None if not config.evidence or config.evidence.exists() else config.evidence
        check_outputs(config, source.paths)
        self.files = Files()
        if account and (output_files(config) or config.evidence or config.path or config.intel):
            readable, folders = ([path] if path else [] for path in (config.path, config.evidence))
            self.files = PrivilegeHelper(account, [*readable, *config.intel], output_files(config), folders)

    def drop_capabilities(self) -> None:
        """Call before the outputs start threads: without a change of user, each thread keeps its own capabilities."""
        if self._drops and not (self._account and self._account.uid):
            privileges.give_up(None)

    def become_user(self, staging: Path | None) -> None:
        if (account := self._account) and account.uid:
            privileges.keep_imports_reachable()
            for folder in (staging, self._new_folder if account.owns_files else None):
                if folder:
                    privileges.hand_over(folder, account)
            privileges.give_up(account)
        if self._source.gives_up_root:
            user = f", as the user {account.name}" if account and os.getuid() else ""
            log.warning("Listening on %s%s.", self._source.title, user)


def open_state(
    config: Config, source: Source, owner: Owner | None, tally: Tally, cleanup: ExitStack
) -> tuple[Path | None, KeptState | None]:
    """The state folder, and the source's state in it. A sensor that cannot keep state says so, and goes on without."""
    if not config.state and not source.keeps_state:
        return None, None
    folder = real_path(config.state) if config.state else default_state_folder(config.user if owner else None)
    try:
        make_state_folder(folder, owner)
        files = cleanup.enter_context(closing(StateFiles(folder, source.key, owner)))
        return folder, KeptState(files, source, tally)
    except (OSError, InputError) as error:
        if config.state and isinstance(error, LockedError):
            raise
        cause = f"{error.filename or folder}: {error.strerror}" if isinstance(error, OSError) else error
        tally.note(f"no state is kept, so a restart forgets everything: {cause}; --state names another folder")
        return None, None
