"""`streambls status`."""

import json
from contextlib import closing
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streambls_services.errors import printable
from streambls_services.settings import ServiceConnection
from streambls_services.transport.connect import connect

if TYPE_CHECKING:
    from streambls_services.state.status import ServiceStatus


def status(
    service: ServiceConnection,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object, for programs.")] = False,
) -> None:
    """Show a service's workers, lag, waiting rows and quality. No worker needs to be running."""
    with closing(connect(service)) as transport:
        from streambls_services.state.status import read_status

        facts = _as_facts(service.name, read_status(transport, service.name))
    print(json.dumps(facts) if as_json else "\n".join(map(printable, _as_lines(facts))))


def _as_facts(name: str, found: ServiceStatus) -> dict[str, Any]:
    workers = [(f"{each.client} at {each.host}", each.shards) for each in found.workers]
    shards = []
    for number, shard in enumerate(found.shards):
        owner = next((worker for worker, owned in workers if number in owned), None)
        facts: dict[str, Any] = {"shard": number, "owner": owner}
        if shard:
            facts |= {
                "lag": shard.lag,
                "waiting_rows": shard.waiting_rows,
                "events": shard.counts.events,
                "labels": {str(outcome): count for outcome, count in shard.counts.labels.items() if count},
                "dead_letters": dict(+shard.counts.dead_letters),
                "model_version": shard.model_version,
                "learning": shard.learning,
                "quality": shard.scores,
            }
        shards.append(facts)
    standbys = [worker for worker, owned in workers if not owned]
    return {"name": name, "task": found.task, "workers": len(workers), "standbys": standbys, "shards": shards}


def _as_lines(facts: dict[str, Any]) -> list[str]:
    lines = [f"{facts['name']}: {facts['task']}", _line("workers", facts["workers"] or "none is running")]
    lines += [_line("standby", worker) for worker in facts["standbys"]]
    for shard in facts["shards"]:
        lines += ["", f"shard {shard['shard']}" + ("" if "lag" in shard else " has not started")]
        lines += [_line(name, value) for name, value in shard.items() if name not in ("shard", "quality")]
        scores = shard.get("quality", {})
        for name, score in scores.items():
            if "baseline_" not in name:
                recent, plain = ("recent_", name[7:]) if name.startswith("recent_") else ("", name)
                baseline = scores.get(f"{recent}baseline_{plain}")
                lines.append(
                    _line(name, f"{score:.4g}" + ("" if baseline is None else f" (baseline {baseline:.4g})"))
                )
    return lines


def _line(name: str, value: object) -> str:
    if isinstance(value, dict):
        value = ", ".join(f"{key} {count:,}" for key, count in value.items()) or None
    elif isinstance(value, bool):
        value = "yes" if value else "paused"
    elif isinstance(value, int):
        value = f"{value:,}"
    return f"  {name.replace('_', ' '):<20}{'none' if value is None else value}"
