"""Loading cases: TOML files that build on one another, checked against a typed schema."""

import difflib
import functools
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from msgspec import inspect as schema

from paceline.runtime.errors import InputError

Table = dict[str, Any]
FilePath = Annotated[str, msgspec.Meta(extra={"file": True})]


class BadKeyError(InputError):
    """A key is unknown, or has a value that no other keys could make right."""


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of a case."""


Case = TypeVar("Case", bound=Section)


@functools.cache
def _layout_of(kind: type[Section]) -> schema.Type:
    return schema.type_info(kind)


def builtin_cases(family: str = "*") -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel holds the resources inside the package; an editable install finds them in the checkout.
    root = package / "resources" if (package / "resources").is_dir() else package.parents[1] / "resources"
    return {path.stem: path for path in sorted(root.glob(f"{family}/*.toml"))}


def suggest(word: str, known: list[str]) -> str:
    nearest = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.5)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(known)}"


def read_toml(path: Path) -> Table:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the case {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error


def parse_setting(text: str) -> tuple[str, Any]:
    """KEY=VALUE from a command line. The value is TOML, and a bare word is a string."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not key or not equals:
        raise InputError(f"--set takes KEY=VALUE, not {text!r}")
    return key, parse_value(value)


def parse_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return text


def load(
    kind: type[Case], family: str, default: str | None, source: Case | str | os.PathLike[str], changes: Table
) -> Case:
    """Read `source`, lay it over its base (else `default`) and `changes` over both, and check the result."""
    layout = _layout_of(kind)
    builtin = builtin_cases(family)

    def read(path: Path) -> Table:
        table = read_toml(path)
        base = table.pop("base", default)
        own = {"name": path.stem, "description": "", **_resolve(table, layout, path.parent, "")}
        if base is None:
            return own
        if not isinstance(base, str) or base not in builtin:
            raise InputError(f"base {base!r} is not a built-in case: {suggest(str(base), list(builtin))}")
        return own if path == builtin[base] else dict(_merge(read(builtin[base]), own, layout))

    if isinstance(source, Section):
        table = plain(source)
    elif str(source) in builtin:
        table = read(builtin[str(source)])
    elif Path(source).suffix or Path(source).is_file():
        table = read(Path(source))
    else:
        hint = suggest(str(source), list(builtin))
        raise InputError(f"{str(source)!r} is neither a file nor a built-in case: {hint}")
    for key, value in changes.items():
        change = plain(value)
        for name in reversed(key.split(".")):
            change = {name: change}
        table = _merge(table, _resolve(change, layout, Path(), ""), layout)
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise _explain(error, table, layout) from None


def as_json(case: Section) -> Table:
    """A case for a store's attributes, with a word in place of each function or array."""
    encoded = msgspec.json.encode(case, enc_hook=lambda value: "<function>" if callable(value) else "<array>")
    return dict(msgspec.json.decode(encoded))


def plain(value: Any) -> Any:
    """Python values as TOML would give them. Functions and 2-D arrays stay, for the keys that take them."""
    if isinstance(value, Section):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "__array__"):
        array = np.array(value)  # a copy, as a case is frozen
        array.flags.writeable = False
        return array if array.ndim > 1 else array.tolist()
    return value


def _merge(under: Any, over: Any, layout: schema.Type) -> Any:
    """A table keeps the keys that it is not given anew, unless its `kind` changes."""
    members = _members(layout, over) if isinstance(over, dict) else None
    if members and "kind" in members and isinstance(under, str):
        under = {"kind": under}
    if (
        members is None
        or not isinstance(under, dict)
        or over.get("kind", under.get("kind")) != under.get("kind")
    ):
        return over
    return under | {key: _merge(under.get(key), value, members[key]) for key, value in over.items()}


def _members(layout: schema.Type, keys: Mapping[str, object]) -> dict[str, schema.Type] | None:
    """The type of each key that a table may hold, or None if `layout` is not a table."""
    if isinstance(layout, schema.UnionType):
        return next(filter(None, (_members(choice, keys) for choice in layout.types)), None)
    if isinstance(layout, schema.StructType):
        return {field.name: field.type for field in layout.fields}
    return dict.fromkeys(keys, layout.value_type) if isinstance(layout, schema.DictType) else None


def _resolve(value: Any, layout: schema.Type, folder: Path, key: str) -> Any:
    """Refuse unknown keys, and make the paths of files absolute."""
    if isinstance(layout, schema.VarTupleType) and isinstance(value, list):
        return [_resolve(item, layout.item_type, folder, key) for item in value]
    if isinstance(layout, schema.UnionType) and isinstance(value, str):
        layout = layout.types[0]
    if isinstance(layout, schema.Metadata) and layout.extra == {"file": True} and isinstance(value, str):
        path = folder / Path(value).expanduser()
        if not path.is_file():
            raise BadKeyError(f"{key[:-1]} names {path}, which is not a file: correct the path")
        return str(path.resolve())
    if not isinstance(value, dict) or (members := _members(layout, value)) is None:
        return value
    for name in sorted(value.keys() - members.keys(), key=str):
        raise BadKeyError(f"unknown key {key}{name}: {suggest(str(name), list(members))}")
    return {name: _resolve(item, members[name], folder, f"{key}{name}.") for name, item in value.items()}


def _explain(error: msgspec.ValidationError, table: Table, layout: schema.Type) -> InputError:
    """msgspec's complaint, with the full key, its value and what would do."""
    problem, _, where = str(error).partition(" - at `$")
    problem = problem[0].lower() + problem[1:]
    keys: list[str] = []
    value: Any = table
    for key in re.findall(r"[a-z]\w*|\[\.\.\.\]", where):
        members = _members(layout, value) or {}
        if key == "[...]":  # msgspec hides the names that the user chose
            key = next(name for name in value if not _converts(value[name], members[name]))
        keys.append(key)
        value, layout = value[key], members[key]
    if isinstance(layout, schema.UnionType) and not isinstance(value, dict):
        # speak of the choice that is not a table
        layout = next(choice for choice in layout.types if not isinstance(choice, schema.StructType))
    if isinstance(layout, schema.LiteralType):
        problem = "choose from " + ", ".join(map(str, layout.values))
    elif isinstance(layout, schema.IntType | schema.FloatType) and layout.le is not None:
        number = "a whole number" if isinstance(layout, schema.IntType) else "a number"
        lowest = f"above {layout.gt:g}," if layout.ge is None else f"from {layout.ge:g}"
        problem = f"give {number} {lowest} up to {layout.le:g}"
    problem = problem.replace("object missing required field", "add the key")
    if isinstance(value, dict):
        return InputError(f"in {'.'.join(keys) or 'this case'}: {problem}")
    return BadKeyError(f"{'.'.join(keys)} cannot be {value!r}: {problem}")


def _converts(value: object, layout: schema.Type) -> bool:
    try:
        msgspec.convert(value, layout.cls if isinstance(layout, schema.StructType) else Any)
    except msgspec.ValidationError:
        return False
    return True
