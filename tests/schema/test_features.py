import gzip

import pytest

from flowhawk.schema.features import FEATURES, feature_names, standard_name


def test_every_spelling_leads_to_its_own_feature():
    for feature in FEATURES.values():
        for spelling in filter(None, (feature.name, *feature.spellings)):
            assert standard_name(f" {spelling.upper().replace(' ', '.')}") == feature.name
    assert standard_name("Colour") is None


@pytest.mark.parametrize(("build", "dialect"), [("old", "cic2018"), ("orig", "standard"), ("fork22", "improved")])
def test_names_and_order_are_the_java_meters(data_dir, build, dialect):
    with gzip.open(next(data_dir.glob(f"captures/oracle/*.{build}.csv.gz")), "rt") as file:
        header = file.readline().split(",")[7:-1]
    assert [FEATURES[name].spelling(dialect) for name in feature_names(dialect)] == header
