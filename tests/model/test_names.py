import numpy as np

from flowhawk.model import names
from flowhawk.model.file import load_model


def test_a_domain_has_one_score_whether_it_is_new_repeated_or_was_pushed_out(monkeypatch):
    monkeypatch.setattr(names, "REMEMBERED", 4)
    part = load_model().names
    texts = [b"10.0.0.1", b"printer.lan", b"www.garden.com", b"garden.com", *(b"xq%dzvkjw.net" % n for n in range(9))]
    model = names.NameModel(part)
    domains = model.domains.describe(np.array(texts))
    alone = np.concatenate([names.NameModel(part).generated(domains[[row]]) for row in range(len(texts))])
    assert alone[:2].tolist() == [0, 0] and 0 < alone[2] < 0.5 < alone[4]
    for rows in np.random.default_rng(0).integers(len(texts), size=(20, 6)):
        assert np.allclose(model.generated(domains[rows]), alone[rows], atol=1e-6)
