import pytest

from flowhawk.schema.families import family_of


@pytest.mark.parametrize(
    ("label", "family"),
    [
        ("BENIGN", "benign"),
        (" normal.", "benign"),
        ("DoS Hulk - Attempted", "benign"),
        ("Infiltration - Portscan", "scan"),
        ("Infilteration", "infiltration"),
        ("Heartbleed", "exploit"),
        ("Web Attack \x96 Brute Force", "web"),
        ("Brute Force -XSS", "web"),
        ("SSH-Bruteforce", "brute-force"),
        ("FTP-Patator", "brute-force"),
        ("DDOS attack-LOIC-UDP", "dos"),
        ("DrDoS_NTP", "dos"),
        ("Botnet", "bot"),
        ("Worms", "Worms"),
    ],
)
def test_labels_map_by_behaviour(label, family):
    assert family_of(label) == family
