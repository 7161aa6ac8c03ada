"""The command line. Its modules import the work itself only inside the commands, so that --help is quick."""

import gc
import os
import sys
import traceback

USAGE_ERROR = 2
INTERRUPTED, PIPE_CLOSED = 130, 141
"""As shells report SIGINT and SIGPIPE."""


def main() -> None:
    # No path here gains from BLAS threads, and starting them costs more CPU than a small run.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make hundreds of thousands of objects that all stay; the collector need not keep visiting them.
    gc.set_threshold(200_000, 10, 10)
    try:
        status = _run()
    except KeyboardInterrupt:
        status = INTERRUPTED
    except BaseException:  # noqa: BLE001 (Python's own status would be 1, which means "alert".)
        traceback.print_exc()
        status = USAGE_ERROR
    gc.freeze()  # Otherwise Python would visit them all once more at exit.
    sys.exit(status)


def _run() -> int | str | None:
    from typer import Abort

    from flowhawk.cli.app import app
    from flowhawk.schema.errors import InputError

    try:
        app(prog_name="flowhawk")
    except SystemExit as ending:
        # typer ends with 1 when the reader of a table has gone, and 1 is kept for alerts.
        if isinstance(ending.__context__, BrokenPipeError):
            return PIPE_CLOSED
        return USAGE_ERROR if isinstance(ending.__context__, Abort) else ending.code
    except InputError as error:
        return _refuse(str(error))
    except OSError as error:
        return _refuse(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
    except MemoryError:
        return _refuse("out of memory")
    return 0


def _refuse(cause: str) -> int:
    from flowhawk.outputs.screen import message

    message(f"flowhawk: {cause}")
    return USAGE_ERROR
