"""Options that name a detection or verification method, built in or from a plug-in."""

from collections.abc import Callable
from typing import Any

import click

from nasion.daemon.cli.options import Command
from nasion.pipeline.methods import DETECTION, VERIFICATION, Registry


class MethodName(click.ParamType):
    """A name in any of these registries. Unlike `click.Choice`, it looks for plug-ins only when it has to."""

    name = "method"

    def __init__(self, *registries: Registry[Any]) -> None:
        self._registries = registries

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not any(value in registry for registry in self._registries):
            self.fail(f"{value!r} is not one of {', '.join(self._names())}.", param, ctx)
        return str(value)

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return f"[{'|'.join(self._names())}]"

    def _names(self) -> list[str]:
        return list(dict.fromkeys(name for registry in self._registries for name in registry.names()))


def detector_option(flag: str = "--method") -> Callable[[Command], Command]:
    return click.option(
        flag, type=MethodName(DETECTION), default="default", show_default=True, help="How faces are found."
    )


verifier_option = click.option(
    "--method", type=MethodName(VERIFICATION), default="default", show_default=True, help="How faces are compared."
)
