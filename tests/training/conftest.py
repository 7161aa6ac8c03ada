import pytest


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """These networks are tiny: more threads only cost CPU."""
    pytest.importorskip("torch", reason="needs the [train] extra").set_num_threads(1)
