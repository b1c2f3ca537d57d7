"""`streambls model ...`: move a model between a service and a file, and go back to an earlier one."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer
from pydantic import Field

from streambls_services.errors import UserError
from streambls_services.settings import ServiceConnection
from streambls_services.state.layout import ShardId
from streambls_services.transport.connect import connect
from streambls_services.transport.interface import Transport

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_TIME_HELP = "The newest model kept at or before this ISO 8601 time, in UTC unless it names a zone."
_TRACES = """\
  the snapshots and the journal, until the next snapshot, which comes within an hour
  its events that wait for a label, until the label window has passed and their block is rewritten
  the models that are kept for rollback, until newer ones take their places
  the input, label, output and dead-letter topics, until their retention ends
What its rows taught the shared weights stays."""

Timeout = Annotated[float, typer.Option(help="Seconds to wait for the workers to confirm.")]


class Target(ServiceConnection):
    shard: int | None = Field(None, ge=0, description="Only this shard.")


def export(
    file: Path,
    target: Target,
    at: Annotated[str | None, typer.Option(metavar="TIME", help=_TIME_HELP)] = None,
) -> None:
    """Save a service's model to a file. No worker needs to be running."""
    from streambls.storage import save
    from streambls_services.state.history import model_at, present_model

    with _reach(target) as (transport, shard_ids):
        if len(shard_ids) > 1:
            raise UserError(
                f"{target.name} has {len(shard_ids)} shards, each with its own model: choose a --shard"
            )
        shard_id = shard_ids[0]
        model = (
            model_at(transport, shard_id, _parse_time(at)).model if at else present_model(transport, shard_id)
        )
    save(model, file)
    print(f"saved the model to {file}")


def import_(file: Path, target: Target, timeout: Timeout = 60) -> None:
    """Serve the model in a file from now on. The one that it replaces is kept for rollback."""
    from streambls.storage import dumps
    from streambls_services.models import load_model
    from streambls_services.state.control import ReplaceModel, send_commands
    from streambls_services.state.identity import read_identity

    command = ReplaceModel(dumps(load_model(file)))
    with _reach(target) as (transport, shard_ids):
        if len(shard_ids) > 1 and read_identity(transport, target.name)["sharding"] == "key":
            raise UserError(f"each shard of {target.name} holds the models of its own keys: choose a --shard")
        send_commands(transport, dict.fromkeys(shard_ids, command), timeout)
    print(f"{target.name} now serves the model from {file}")


def list_(target: Target) -> None:
    """Show the models that a service keeps for rollback."""
    from streambls_services.state.history import list_models

    row = "{:<24}  {:>5}  {:<8}  {:>13}  {:>11}".format
    with _reach(target) as (transport, shard_ids):
        print(row("time", "shard", "kind", "model_version", "model_epoch"))
        for shard_id in shard_ids:
            for kept in list_models(transport, shard_id):
                print(row(_format_time(kept.time), shard_id.shard, kept.kind, kept.version, kept.epoch))


def rollback(
    time: Annotated[str, typer.Argument(help=_TIME_HELP)], target: Target, timeout: Timeout = 60
) -> None:
    """Go back to an earlier model. Offsets stay where they are, and no prediction is repeated."""
    from streambls.storage import dumps
    from streambls_services.state.control import ReplaceModel, send_commands
    from streambls_services.state.history import model_at

    moment = _parse_time(time)
    with _reach(target) as (transport, shard_ids):
        chosen = {shard_id: model_at(transport, shard_id, moment) for shard_id in shard_ids}
        send_commands(
            transport,
            {shard_id: ReplaceModel(dumps(kept.model)) for shard_id, kept in chosen.items()},
            timeout,
        )
    for shard_id, kept in chosen.items():
        print(f"shard {shard_id.shard} is back at model version {kept.version}, of {_format_time(kept.time)}")


def pause(target: Target, timeout: Timeout = 60) -> None:
    """Stop learning. Events are still predicted, and labels still scored."""
    _set_learning(target, False, timeout)
    print(f"{target.name} has paused learning")


def resume(target: Target, timeout: Timeout = 60) -> None:
    """Learn again."""
    _set_learning(target, True, timeout)
    print(f"{target.name} is learning")


def forget(
    target: Target,
    field: Annotated[str | None, typer.Argument(help="A field that names entities, such as card.")] = None,
    value: Annotated[str | None, typer.Argument(help="The entity's value of that field.")] = None,
    key: Annotated[str | None, typer.Option(help="Erase the model of this Kafka key instead.")] = None,
    timeout: Timeout = 60,
) -> None:
    """Erase an entity's history, or a key's model. The command is stored as a hash."""
    from streambls.history.serving import identities
    from streambls.keys.directory import key_digest
    from streambls_services.state.control import Command, ForgetEntity, ForgetKey, send_commands

    command: Command
    if key is not None and field is None:
        command = ForgetKey(key_digest(os.fsencode(key)))
    elif key is None and field and value:
        command = ForgetEntity(field, identities(field, value))
    else:
        raise UserError("give either a FIELD and a VALUE, or --key KEY")
    with _reach(target) as (transport, shard_ids):
        send_commands(transport, dict.fromkeys(shard_ids, command), timeout)
    print(
        f"{target.name} has forgotten it, if it knew it. Any data stays for a time in:",
        _TRACES,
        sep="\n",
    )


MODEL_COMMANDS: list[Callable[..., None]] = [export, import_, list_, rollback, pause, resume, forget]


def _set_learning(target: Target, learning: bool, timeout: float) -> None:
    from streambls_services.state.control import SetLearning, send_commands

    with _reach(target) as (transport, shard_ids):
        send_commands(transport, dict.fromkeys(shard_ids, SetLearning(learning)), timeout)


@contextmanager
def _reach(target: Target) -> Iterator[tuple[Transport, list[ShardId]]]:
    with closing(connect(target)) as transport:
        shard_ids = ShardId.all_of(transport, target.name)
        if target.shard is not None and target.shard >= len(shard_ids):
            raise UserError(f"{target.name} has no shard {target.shard}: its last is {len(shard_ids) - 1}")
        yield transport, shard_ids if target.shard is None else [shard_ids[target.shard]]


def _parse_time(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise UserError(
            f"{text} is not a time such as 2027-01-31T08:00: see `streambls model list`"
        ) from None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MILLISECOND


def _format_time(milliseconds: int) -> str:
    return (_EPOCH + milliseconds * _MILLISECOND).isoformat(timespec="milliseconds").replace("+00:00", "Z")
