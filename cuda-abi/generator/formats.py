"""Tells the API trace how to show each argument. `cuda-abi/src/trace.rs` reads what this writes."""

import re
from typing import Any

from c_types import SIGNED, UNSIGNED, Kind, TypeKind

DEEPEST_RECORD = 2
HEXADECIMAL = re.compile(r"CUdeviceptr|Object|[fF]lags")


class Formats:
    """Lines of a key, a tab, and items with spaces between them. Keys are functions, records and enumerations."""

    def __init__(self) -> None:
        self.entries: dict[str, list[str]] = {}

    def add_function(self, key: str, declaration: Any) -> None:
        is_typedef = declaration.kind == Kind.TYPEDEF_DECL
        parameters = [child for child in declaration.get_children() if child.kind == Kind.PARM_DECL]
        result = (declaration.underlying_typedef_type.get_pointee() if is_typedef else declaration.type).get_result()
        self.value(result, "", 0)
        self.entries.setdefault(key, [f"{each.spelling}:{self.argument(each)}" for each in parameters])

    def add_enumeration(self, declaration: Any) -> str:
        items = [item for item in declaration.get_children() if item.kind == Kind.ENUM_CONSTANT_DECL]
        self.entries.setdefault(declaration.spelling, [f"{item.enum_value}:{item.spelling}" for item in items])
        return f"e{declaration.spelling}"

    def argument(self, parameter: Any) -> str:
        """`*` marks a pointer to something that is shown."""
        ctype = parameter.type.get_canonical()
        if ctype.kind != TypeKind.POINTER or ctype.get_pointee().kind == TypeKind.CHAR_S:
            return self.value(parameter.type, parameter.spelling, 0)
        written = parameter.type.get_pointee()
        target = written if written.kind != TypeKind.INVALID else ctype.get_pointee()
        is_opaque = target.get_size() <= 0 or target.get_canonical().kind == TypeKind.FUNCTIONPROTO
        inner = "" if is_opaque else self.value(target, parameter.spelling, 0)
        return f"*{inner}" if inner else "x8"

    def value(self, written: Any, name: str, depth: int) -> str:
        """A letter, and a size or a key. Empty for what cannot be shown."""
        ctype = written.get_canonical()
        kind, size, declaration = ctype.kind.name, ctype.get_size(), ctype.get_declaration()
        is_named = bool(re.fullmatch(r"\w+", declaration.spelling))
        if kind == "ENUM" and is_named:
            return self.add_enumeration(declaration)
        if kind in SIGNED | UNSIGNED:
            letter = "x" if HEXADECIMAL.search(f"{written.spelling} {name}") else "i" if kind in SIGNED else "u"
            return f"{letter}{size}"
        if kind in ("FLOAT", "DOUBLE"):
            return f"f{size}"
        if kind == "POINTER":
            return "s8" if ctype.get_pointee().kind == TypeKind.CHAR_S else "x8"
        if kind != "RECORD" or declaration.kind == Kind.UNION_DECL or not is_named or depth >= DEEPEST_RECORD:
            return ""
        key = f"{declaration.spelling}/{size}"
        if key not in self.entries:
            fields = [field for field in ctype.get_fields() if "reserved" not in field.spelling.lower()]
            shown = [(field, self.value(field.type, field.spelling, depth + 1)) for field in fields]
            self.entries[key] = [f"{f.spelling}:{f.get_field_offsetof() // 8}:{form}" for f, form in shown if form]
        return f"r{key}"

    def lines(self) -> list[str]:
        return [f"{key}\t{' '.join(items)}" for key, items in self.entries.items()]
