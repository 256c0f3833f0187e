"""The description of the model and its outputs that /info serves."""

from typing import Any

from tracker import schema
from tracker.server.labels import GROUP_LABELS, describe_output
from tracker.sinks.message import VERSION
lazy from tracker.face.mesh import get_mesh_triangles
lazy from tracker.tracker import Tracker


def build_info(tracker: Tracker) -> dict[str, Any]:
    has_analysis = bool(tracker.signal_names)
    groups = {
        group.key: GROUP_LABELS[group.name]._asdict()
        | {
            "outputs": [
                describe_output(name) for name in group.value_names if name not in schema.AU_PRESENCE_NAMES
            ]
        }
        for group in schema.VALUE_GROUPS
        if has_analysis and group.name in GROUP_LABELS
    }
    return {
        "version": VERSION,
        "signals": tracker.signal_names,
        "parts": tracker.model.scheme.parts,
        "triangles": get_mesh_triangles().tolist() if has_analysis else [],
        "groups": groups,
    }
