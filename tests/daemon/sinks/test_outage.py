from benchmarks.sinks import outage


def test_each_visit_reaches_both_receivers_in_order_through_their_outage_and_a_kill(tmp_path):
    found = outage(tmp_path, down_s=0)
    assert len(found["visits"]) >= 3
    assert found["at_webhook"] == found["at_broker"] == found["visits"]
    assert not found["secret_in_log"]
