"""Bring case-keys.md up to date with the code: `python docs/case_keys.py`.

Keys, values and defaults come from the cases' types and from `sinus`. Meanings are written on the page, and
kept. A new key gets an empty one, which a test asks you to fill.
"""

import itertools
import json
import re
from pathlib import Path

import msgspec
from msgspec import inspect as schema

from paceline import ecg, flow

PAGE = Path(__file__).with_name("case-keys.md")
HEADER = "| Key | Values | Default | Meaning |\n|---|---|---|---|"
HUGE = 1e30  # the bound that only keeps out infinities


def numbers(kind):
    whole = "an integer, " if isinstance(kind, schema.IntType) else ""
    if kind.le < HUGE:
        return (
            whole + (f"{kind.ge:,.12g}" if kind.gt is None else f"over {kind.gt:g},") + f" to {kind.le:,.12g}"
        )
    return f"over {kind.gt:g}" if kind.ge is None else "a number" if kind.ge < 0 else f"{kind.ge:g} or more"


def values(kind, key, homes):
    match kind:
        case schema.UnionType():
            return ", or ".join(filter(None, (values(each, key, homes) for each in kind.types)))
        case schema.IntType() | schema.FloatType():
            return numbers(kind)
        case schema.LiteralType():
            return ", ".join(f"`{choice}`" for choice in sorted(kind.values))
        case schema.TupleType():
            return f"a list of {len(kind.item_types)}, each {values(kind.item_types[0], key, homes)}"
        case schema.VarTupleType():
            return f"a list, each {values(kind.item_type, key, homes)}"
        case schema.Metadata():
            return f"a {min(kind.extra)}"
        case schema.StructType():
            return "a table" if homes[kind.cls] == key else f"as `{homes[kind.cls]}`"
    return {
        schema.AnyType: "a field",
        schema.BoolType: "`true`, `false`",
        schema.NoneType: "",
        schema.StrType: "text",
    }[type(kind)]


def keys_of(table, given, prefix, homes):
    """Each dotted key with its values and default. A kind of table is spelled out where it first comes."""
    for field in table.fields:
        key, kind, default = prefix + field.name, field.type, getattr(given, field.name, field.default)
        if isinstance(kind, schema.DictType):
            key, kind, default = f"{key}.NAME", kind.value_type, None
        choices = getattr(kind, "types", [kind])
        inner = next((each for each in choices if isinstance(each, schema.StructType)), None)
        is_home = inner and homes.setdefault(inner.cls, key) == key
        if key in ("name", "description") or default is None or default == ():
            shown = ""
        elif default is msgspec.NODEFAULT:
            shown = "required"
        else:
            shown = "" if isinstance(default, msgspec.Struct) else f"`{json.dumps(default)}`"
        yield key, values(kind, key, homes), re.sub(r"\.0\b|\"", "", shown)
        if is_home:
            yield from keys_of(inner, default if isinstance(default, inner.cls) else None, f"{key}.", homes)


def section(title, kind, defaults, old):
    meanings = dict(re.findall(r"^\| `(\S+)` \|.*\| (.*) \|$", old, re.MULTILINE))
    rows = list(keys_of(schema.type_info(kind), defaults, "", {}))
    tables = {key.partition(".")[0] for key, *_ in rows if "." in key}

    def heading(row):
        top = row[0].partition(".")[0]
        return f"### `[{top}]`" if top in tables else ""

    parts = [f"## {title}"]
    for name, own in itertools.groupby(sorted(rows, key=lambda row: bool(heading(row))), heading):
        lines = [
            f"| `{key}` | {allowed} | {default} | {meanings.get(key, '')} |" for key, allowed, default in own
        ]
        parts += [name, "\n".join([HEADER, *lines])]
    return "\n\n".join(filter(None, parts))


def up_to_date(page):
    introduction, old_ecg, old_flow = re.split(r"^## .*$", page, flags=re.MULTILINE)
    sections = section("ECG", ecg.Case, ecg.load_case(), old_ecg), section("Flow", flow.Case, None, old_flow)
    return introduction + "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    PAGE.write_text(up_to_date(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
