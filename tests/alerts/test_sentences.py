from tests.detectors.builders import datagrams, every, flagged, hellos, hosts, refused, the_incident

PROBES = refused(every(0.1, 300), dport=range(1, 301))


def test_ports_are_called_udp_only_if_all_are():
    udp = flagged(datagrams(every(0.01, 400), dport=range(301, 701)), "scan")
    assert "400 UDP ports" in the_incident(udp).message
    assert "700 ports" in the_incident(udp, flagged(PROBES, "scan")).message


def test_a_name_that_few_of_a_scans_flows_bear_is_left_out():
    scan = flagged(PROBES, "scan")
    assert the_incident(scan, hellos(PROBES[-5:], "www.example.com")).names == ()
    assert the_incident(scan, hellos(PROBES, "www.example.com")).names == ("example.com",)


def test_an_alert_lists_at_most_eight_names():
    probes = refused(every(0.1, 300), dst=hosts(300), dport=445)
    names = hellos(probes, [f"site{number}.example" for number in range(300)])
    assert len(the_incident(flagged(probes, "scan"), names).names) == 8


def test_the_filter_pairs_each_port_with_its_own_protocol():
    tcp = refused(every(0.1, 200), dst=hosts(200), dport=445)
    udp = datagrams(every(0.1, 200), dst=hosts(200), dport=137)
    alert = the_incident(flagged(tcp, "scan"), flagged(udp, "scan"))
    assert "(tcp.port == 445 || udp.port == 137 || " in alert.wireshark_filter
