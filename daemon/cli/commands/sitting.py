"""`nasion sitting`."""

from pathlib import Path

import click

from nasion.daemon.cli import options
from nasion.daemon.cli.galleries import operator
from nasion.daemon.cli.output import print_json, print_lines, print_table
from nasion.daemon.cli.station_options import address_options, only_source, running_station, source_option
from nasion.daemon.client.address import Address
from nasion.daemon.client.connection import Client
from nasion.daemon.protocol.sittings import EndSitting, GetStudy, OpenSitting, Retake, StartSitting, Study
from nasion.daemon.settings.model import load_settings
from nasion.daemon.storage.json_files import write_private
from nasion.daemon.study import stored_study, study_csv, study_table


@click.group()
def sitting() -> None:
    """Scan a study's participants, shot by shot."""


@sitting.command()
@click.argument("name")
@source_option
@address_options
def start(name: str, source_id: str | None, address: Address) -> None:
    """Check every later scan against the participant NAME, who is enrolled from their first good scan if new."""
    with running_station(address) as client:
        source_id = source_id or only_source(client)
        before = client.ask(GetStudy())
        study = client.ask(StartSitting(source_id, name, operator()))
    _print_ending(before, source_id)
    _print_sitting(study, source_id)


@sitting.command()
@click.argument("shot")
@source_option
@address_options
def retake(shot: str, source_id: str | None, address: Address) -> None:
    """Take SHOT next. Its new scan replaces the one that the study has."""
    with running_station(address) as client:
        source_id = source_id or _only_sitting(client)
        _print_sitting(client.ask(Retake(source_id, shot)), source_id)


@sitting.command()
@source_option
@address_options
def end(source_id: str | None, address: Address) -> None:
    """End a sitting, and say which of its shots are missing."""
    with running_station(address) as client:
        source_id = source_id or _only_sitting(client)
        study = client.ask(GetStudy())
        client.ask(EndSitting(source_id))
    _print_ending(study, source_id)


@sitting.command()
@click.option("--csv", "csv_file", type=options.FILE, help="Write the table to this file.")
@address_options
@options.json_option
def show(csv_file: Path | None, address: Address, as_json: bool) -> None:
    """Show the open sittings, and the table of participants by shots. This also works on a stopped station."""
    if address.key_file or address.folder.is_running():
        with Client(address) as client:
            study = client.ask(GetStudy())
    else:
        study = stored_study(address.folder, load_settings(state=address.folder.path).shots)
    if csv_file:
        write_private(csv_file, study_csv(study).encode("utf-8-sig"))
    if as_json:
        print_json({"shots": study.shots, "sittings": study.sittings, "participants": study.participants})
    else:
        print_lines([*(map(_sitting_line, study.sittings) if study.sittings else ["No sitting is open."]), ""])
        print_table(study_table(study))


def _only_sitting(client: Client) -> str:
    sittings = client.ask(GetStudy()).sittings
    return sittings[0].source_id if len(sittings) == 1 else only_source(client)


def _print_ending(study: Study, source_id: str) -> None:
    """Say which shots the sitting that was open at a source has left missing."""
    for ended in (each for each in study.sittings if each.source_id == source_id):
        own = (each.missing for each in study.participants if each.person_id == ended.person_id)
        missing = next(own, [shot.name for shot in study.shots])
        print_lines([f"Ended the sitting of {ended.participant}.", *(f"  missing: {shot}" for shot in missing)])


def _print_sitting(study: Study, source_id: str) -> None:
    print_lines(_sitting_line(each) for each in study.sittings if each.source_id == source_id)


def _sitting_line(sitting: OpenSitting) -> str:
    new = "" if sitting.person_id else ", who is enrolled from their first good scan"
    shot = f" Next shot: {sitting.next_shot}." if sitting.next_shot else ""
    return f'The source "{sitting.source_id}" is scanning {sitting.participant}{new}.{shot}'
