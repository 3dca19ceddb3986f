"""`nasion models`."""

import click

from nasion.daemon.cli import options
from nasion.daemon.cli.output import print_json, print_lines
from nasion.pipeline.models import pretrained


@click.group()
def models() -> None:
    """Install the pretrained model that recognises faces in a scanner's pictures."""


@models.command()
@options.json_option
def fetch(as_json: bool) -> None:
    """Download the picture model (11 MB) from Hugging Face and check its SHA-256.

    It goes into the folder that NASION_MODELS names, or else into ~/.local/share/nasion/models. Under sudo it goes
    into /usr/local/share/nasion/models, for every user. A running station starts to use it by itself.
    """
    was_there = pretrained.is_available()
    file = pretrained.fetch()
    if as_json:
        print_json({"file": str(file), "sha256": pretrained.SHA256, "downloaded": not was_there})
    else:
        state = "was already installed" if was_there else "is installed"
        print_lines(
            [f"The picture model {state}: {file}", "It is SFace, from OpenCV Zoo, under the Apache License 2.0."]
        )
