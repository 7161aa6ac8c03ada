"""A line now and then on how far the cluster has come."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark import StatusTracker

from flowhawk.outputs.screen import message

LINE_EVERY = 10.0


@contextmanager
def showing_progress(tracker: StatusTracker) -> Iterator[None]:
    ended = threading.Event()

    def watch() -> None:
        said = ""
        while not ended.wait(LINE_EVERY):
            jobs = filter(None, map(tracker.getJobInfo, tracker.getActiveJobsIds()))
            stages = [info for job in jobs for stage in job.stageIds if (info := tracker.getStageInfo(stage))]
            done, total = sum(stage.numCompletedTasks for stage in stages), sum(stage.numTasks for stage in stages)
            if done and (line := f"Spark: {done:,} of {total:,} tasks done") != said:
                message(said := line)

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
