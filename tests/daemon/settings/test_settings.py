from pathlib import Path

import pytest

from nasion.daemon.settings.model import load_settings, settings_from_table, table_of
from nasion.daemon.storage.state_folder import StateFolder
from nasion.pipeline.errors import NasionError

FULL = """
state = "station"
[recognition]
detection = "colombo"
verification = "conde"
false_accept_rate = 1e-4
[journal]
keep_days = 7
[listen]
worker = "tcp://127.0.0.1:7502"
[sources.vivid]
driver = "watch"
folder = "exports"
units = "cm"
view = "+z"
"""


def settings_of(tmp_path, text, encoding="utf-8", **given):
    (tmp_path / "settings.toml").write_bytes(text.encode(encoding))
    return load_settings(tmp_path / "settings.toml", **given)


def test_a_file_gives_typed_settings_with_paths_from_its_folder(tmp_path):
    settings = settings_of(tmp_path, FULL)
    source = settings.sources["vivid"].settings
    assert (settings.state, source.folder) == (tmp_path / "station", tmp_path / "exports")
    assert (settings.recognition.verification, settings.journal.keep_days, source.units) == ("conde", 7, "cm")
    assert settings_from_table(table_of(settings)) == settings


def test_a_file_as_notepad_saves_it_means_the_same(tmp_path):
    assert settings_of(tmp_path, FULL.replace("\n", "\r\n"), "utf-8-sig") == settings_of(tmp_path, FULL)


def test_the_command_line_adds_folders_and_wins_on_the_state(tmp_path):
    watch = [tmp_path / "exports", tmp_path / "a" / "my scans", tmp_path / "b" / "my scans"]
    settings = settings_of(tmp_path, FULL, state=Path("/elsewhere"), watch=watch)
    assert (settings.state, list(settings.sources)) == (Path("/elsewhere"), ["vivid", "my-scans", "my-scans-2"])


def test_a_station_without_pictures_turns_them_off_at_every_source(tmp_path):
    settings = settings_of(tmp_path, f"pictures = false{FULL}pictures = true", watch=[tmp_path / "more"])
    assert [entry.settings.pictures for entry in settings.sources.values()] == [False, False]


def test_the_state_folder_brings_its_own_settings(tmp_path):
    StateFolder(tmp_path).settings.write_text("[workers]\ncount = 5")
    assert load_settings(state=tmp_path).workers.count == 5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("worker = 2", "unknown setting `worker`"),
        ("[journal]\nkeep_day = 3", "unknown setting `keep_day` - at `journal`"),
        ("[recognition]\nfalse_accept_rate = 5", "recognition.false_accept_rate"),
        ("[recognition]\nfalse_accept_rate = nan", "recognition.false_accept_rate"),
        ("[recognition]\ndetection = 'hog'", "'hog'"),
        ("[listen]\nsource = '7501'", "listen"),
        ("[[shots]]\nname = 'front'\n[[shots]]\nname = 'front'", "2 shots are named 'front'"),
        ("[sinks.a]\nurl = 'http://localhost'", "sink 'a': it needs a kind"),
        ("[sources.a]\nfolder = 'x'", "source 'a': it needs a driver"),
        ("[sources.a]\ndriver = 'wach'", "installed are: "),
        ("[sources.a]\ndriver = 'watch'", "missing setting `folder`"),
        ("[sources.a]\ndriver = 'watch'\nfolder = 'x'\nunit = 'mm'", "source 'a': unknown setting `unit`"),
        ("[sources.'../a']\ndriver = 'watch'\nfolder = 'x'", "a source's name"),
        ("[[sources]]\ndriver = 'watch'", "[sources.NAME]"),
        ("state = 3", "path"),
        ("state = station", "line 1"),
        ("state = /srv/station\n", "go in quotes"),
        ("state = \u201cstation\u201d", "curly quotes"),
        ('state = "C:\\Users"', "single quotes"),
        ("[dashboard]\r\nenabled = False\r\n", "lower case"),
        ("[recognition]\nfalse_accept_rate = 0,001", "decimal point"),
        ("[recognition]\nverification = 'Conde'", "choose from: default"),
        ("[recognition]\nfalse-accept-rate = 0.01", "choose from: detection, verification, false_accept_rate"),
        ("[listen]\nworkers = 'tcp://127.0.0.1:7502'", "subscriber, worker"),
        ("[listen]\nworker = '127.0.0.1:7502'", "such as tcp://"),
        ("[journal]\nkeep_days = '7'", "expected a number, got text"),
    ],
)
def test_a_mistake_is_refused_with_its_place(tmp_path, text, cause):
    with pytest.raises(NasionError) as refusal:
        settings_of(tmp_path, text)
    assert cause in str(refusal.value) and "settings.toml" in str(refusal.value)


def test_utf16_is_refused_by_name(tmp_path):
    with pytest.raises(NasionError, match="save it as UTF-8"):
        settings_of(tmp_path, FULL, "utf-16")
