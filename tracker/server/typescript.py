"""/asmtrack.d.ts: the result's types, generated from the schema, followed by the client's."""

from tracker import schema
from tracker.result import Pose
from tracker.server.protocol import OPTIONAL_OUTPUTS

VALUE_TYPES = """\
export type Point = [x: number, y: number];
export type NullablePoint = Point | [null, null];
export type Point3D = [x: number, y: number, z: number];

export interface Box {
  x: number;
  y: number;
  width: number;
  height: number;
}

/** Times are in seconds. Left and right are the person's. */
export interface Blink {
  type: "blink";
  eye: "left" | "right" | "both";
  start: number;
  duration: number;
}
"""
SERVER_FIELDS = (
    schema.JsonField("dropped?", "number", "On /track: how many images were skipped before this one"),
    schema.JsonField("csv?", "string", "This frame's CSV rows, if `csv` is included"),
)


def generate_declarations(client_declarations: str) -> str:
    face_fields = [*schema.FACE_FIELDS, *map(_convert_group_to_field, schema.GROUPS)]
    declarations = [
        "// The types of asmtrack.js. Save the two files in one directory.\n",
        _format_interface("Result", [*schema.RESULT_FIELDS, *SERVER_FIELDS]),
        _format_interface("Face", face_fields),
        _format_interface("Pose", [schema.JsonField(name, "number", "") for name in Pose._fields]),
        _format_union("OptionalOutput", OPTIONAL_OUTPUTS),
        *(_format_union(_get_union_name(group), group.value_names) for group in schema.VALUE_GROUPS),
        VALUE_TYPES,
        client_declarations,
    ]
    return "\n".join(declarations)


def _convert_group_to_field(group: schema.Group) -> schema.JsonField:
    key = group.key if group.name in schema.DEFAULT_JSON_GROUPS else f"{group.key}?"
    if not group.value_names:
        return schema.JsonField(key, group.typescript, group.description)
    record = f"Record<{_get_union_name(group)}, number | null>"
    return schema.JsonField(key, record, f"{group.description}. A value is null while it is unknown")


def _get_union_name(group: schema.Group) -> str:
    return group.name.removesuffix("s").title().replace("_", "") + "Name"


def _format_interface(name: str, fields: list[schema.JsonField]) -> str:
    members = "".join(
        (f"  /** {description}. */\n" if description else "") + f"  {key}: {typescript};\n"
        for key, typescript, description in fields
    )
    return f"export interface {name} {{\n{members}}}\n"


def _format_union(name: str, values: tuple[str, ...]) -> str:
    members = "".join(f'\n  | "{value}"' for value in values)
    return f"export type {name} ={members};\n"
