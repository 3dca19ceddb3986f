from nasion.daemon.client.connection import Client
from nasion.daemon.launch import launched
from nasion.daemon.protocol.events import Result
from nasion.daemon.protocol.requests import Enroll
from nasion.daemon.settings.model import load_settings
from nasion.drivers import write_scan
from nasion.drivers.simulator import Scene, Subject


def test_colombo_then_conde_name_an_enrolled_person_and_no_stranger(simulator, tmp_path):
    inbox, file = tmp_path / "inbox", tmp_path / "settings.toml"
    inbox.mkdir()
    file.write_text('[recognition]\ndetection = "colombo"\nverification = "conde"\n[workers]\ncount = 1\n')
    with launched(load_settings(file, tmp_path / "state", watch=[inbox])) as address, Client(address) as client:

        def result_of(name, subject):
            write_scan(tmp_path / name, simulator.scan(Scene((subject,)), len(name)).image)
            (tmp_path / name).rename(inbox / name)
            after = 0
            while True:
                for event in client.read(after, wait=5).events:
                    if isinstance(event, Result) and event.source == name:
                        return event
                    after = event.seq

        first = result_of("first.wrl", Subject(20))
        assert (first.methods.detection, first.methods.verification) == ("colombo", "conde")
        assert len(first.faces[0].landmarks) == 3
        client.ask(Enroll(name="sim-20", seq=first.seq), timeout_s=60)
        (again,) = result_of("second.wrl", Subject(20, yaw=10, roll=-8)).faces
        (other,) = result_of("stranger.wrl", Subject(21)).faces
    assert (again.identity.decision, again.identity.person) == ("match", "sim-20")
    assert (other.identity.decision, other.identity.person) == ("unknown", None)
