from importlib.resources import files

import pytest

pytest.importorskip("torch", reason="needs the train extra")

from bundle.channel_data import ALWAYS, BOT, UNLABELLED, _labelled, _suspected
from bundle.replay import read_into
from flowhawk.model.file import load_model
from flowhawk.training.channels.collector import Collector


def test_a_capture_gives_its_named_channels_and_its_bots_weigh_one_in_all():
    collector = Collector(load_model())
    read_into(collector, [files("flowhawk") / "data" / "demo.pcap.zst"])
    _, settings, labels = _labelled(collector, "demo", ALWAYS, _suspected)
    check_ins = labels["target"] == "203.0.113.251"
    assert set(labels["label"][check_ins]) == {BOT} and settings["named"][check_ins].all()
    assert labels["weight"][labels["label"] != UNLABELLED].sum() == pytest.approx(1)
