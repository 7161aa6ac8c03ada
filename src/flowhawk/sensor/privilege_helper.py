"""Access to the sensor's own files after it has given up root.

Packets are read by a process without privileges, which could not open a rotated log in a folder of root's. So a
second, tiny process keeps the right to open files. It never sees a packet, and it serves only the names that it
was given at the start.
"""

import errno
import json
import os
import signal
import socket
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from flowhawk.schema.files import DRAFT, Files

if TYPE_CHECKING:
    from flowhawk.sensor.privileges import Account

MAX_MESSAGE_BYTES = 1 << 16
DIED = "the privilege helper has died, so files in folders of root's cannot be reopened; restart the sensor"


class PrivilegeHelper(Files):
    """Opens, removes and renames files through that process. Make it before any thread, socket or output exists."""

    direct = False

    def __init__(
        self, account: "Account", readable: Iterable[Path], writable: Iterable[Path], folders: Iterable[Path]
    ) -> None:
        self._account = account
        self._readable = {str(path.absolute()): path.resolve() for path in readable}
        self._writable = {str(path.absolute()): path.resolve() for path in writable}
        self._folders = {path.absolute(): path.resolve() for path in folders}
        self._held: dict[Path, int] = {}
        self._channel, other_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._child = os.fork()
        if not self._child:
            try:
                self._channel.close()
                self._serve(other_end)
            finally:
                os._exit(0)
        other_end.close()

    def open(self, path: str | Path, flags: int, mode: int = 0o666) -> int:
        if flags & os.O_ACCMODE == os.O_RDONLY:
            with suppress(PermissionError):
                return os.open(path, flags)  # Unlike the helper, this follows a link that has been changed.
        return super().open(path, flags, mode) if self.fault() else self._ask("open", path, flags, mode)[0]

    def remove(self, path: Path) -> None:
        super().remove(path) if self.fault() else self._ask("remove", path)

    def publish(self, path: Path) -> None:
        super().publish(path) if self.fault() else self._ask("publish", path)

    def fault(self) -> str | None:
        """If the second process has been killed, the sensor tries with its own rights."""
        if self._child and os.waitpid(self._child, os.WNOHANG)[0]:
            self._child = 0
        return None if self._child else DIED

    def close(self) -> None:
        self._channel.close()
        if self._child:
            os.waitpid(self._child, 0)

    def _ask(self, action: str, path: str | Path, flags: int = 0, mode: int = 0) -> list[int]:
        reply, descriptors = b"", list[int]()
        with suppress(ConnectionError):
            self._channel.send(json.dumps([action, str(Path(path).absolute()), flags, mode]).encode())
            reply, descriptors, _, _ = socket.recv_fds(self._channel, MAX_MESSAGE_BYTES, 1)
        if code := int(reply or errno.ECHILD):
            raise OSError(code, os.strerror(code), str(path))
        return descriptors

    def _serve(self, channel: socket.socket) -> None:
        from flowhawk.sensor.privileges import CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, give_up

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)  # It must outlast the sensor's last write; it ends with the channel.
        # Folders are held open and links are not followed, so that nothing planted later can redirect a request.
        files = (*self._readable.values(), *self._writable.values())
        for folder in {*(path.parent for path in files), *self._folders.values()}:
            with suppress(OSError):
                self._held[folder] = os.open(folder, os.O_PATH)
        give_up(self._account, keep=CAP_CHOWN | CAP_DAC_OVERRIDE | CAP_FOWNER)
        while request := channel.recv(MAX_MESSAGE_BYTES):
            try:
                descriptors = self._do(*json.loads(request))
            except OSError as error:
                channel.send(str(error.errno).encode())
            else:
                socket.send_fds(channel, [b"0"], descriptors)
                for descriptor in descriptors:
                    os.close(descriptor)

    def _do(self, action: str, asked: str, flags: int, mode: int) -> list[int]:
        folder, name = self._locate(Path(asked), reading=action == "open" and flags & ~os.O_CLOEXEC == os.O_RDONLY)
        if action == "remove":
            os.unlink(name, dir_fd=folder)
        elif action == "publish":
            os.replace(DRAFT + name, name, src_dir_fd=folder, dst_dir_fd=folder)
        else:
            descriptor = os.open(name, flags | os.O_NOFOLLOW, mode & 0o666, dir_fd=folder)
            if not self._account.owns_files and os.fstat(descriptor).st_uid == self._account.uid:
                os.fchown(descriptor, 0, 0)
            return [descriptor]
        return []

    def _locate(self, asked: Path, reading: bool) -> tuple[int, str]:
        """The held folder and the name in it, if this is one of the sensor's files or its draft."""
        name = asked.name.removeprefix(DRAFT)
        known = self._writable | self._readable if reading else self._writable
        real = known.get(str(asked.parent / name))
        if real is None and asked.parent in self._folders and name.endswith(".pcapng"):
            real = self._folders[asked.parent] / name
        if real is None or real.parent not in self._held:
            raise OSError(errno.EACCES, "not one of the sensor's files")
        return self._held[real.parent], real.name if name == asked.name else DRAFT + real.name
