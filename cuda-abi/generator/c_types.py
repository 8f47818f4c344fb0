"""Reads C declarations with libclang and spells their layouts in Rust."""

import re
import subprocess
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

# libclang's bindings carry no type hints.
cindex: Any = import_module("clang.cindex")
Kind, TypeKind = cindex.CursorKind, cindex.TypeKind

SIGNED = {"SCHAR", "SHORT", "INT", "LONG", "LONGLONG"}
UNSIGNED = {"CHAR_S", "CHAR_U", "UCHAR", "USHORT", "UINT", "ULONG", "ULONGLONG", "ENUM"}
KEYWORDS = {"type": "kind", "fn": "function", "in": "input", "ref": "reference"}
NUMBER = re.compile(r"\(*(?:\w+\))?(-?(?:0x[0-9a-fA-F]+|\d+))[uU]?\)*")


@dataclass(frozen=True)
class Signature:
    arguments: tuple[str, ...]
    result: str


class Headers:
    """The declarations of some headers. Records are emitted as signatures come to need them."""

    def __init__(self, include: Path, names: list[str], defines: list[str], constants: str) -> None:
        builtin = subprocess.check_output(["cc", "-print-file-name=include"], text=True).strip()
        unit = cindex.Index.create().parse(
            "all.c",
            args=[f"-I{include}", f"-I{builtin}", *(f"-D{name}" for name in defines)],
            unsaved_files=[("all.c", "".join(f"#include <{name}>\n" for name in names))],
            options=cindex.TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD,
        )
        for problem in unit.diagnostics:
            if problem.severity >= cindex.Diagnostic.Error:
                raise SystemExit(str(problem))
        self.cursors = [c for c in unit.cursor.get_children() if str(c.location.file).startswith(str(include))]
        self.wanted_constants = re.compile(constants)
        self.record_names: dict[int, str] = {}
        self.records: list[str] = []
        self.layouts: list[str] = []
        # How C spells the type of the field that is being read, in case that has no tag.
        self.field_spelling = ""

    def signature(self, function: Any) -> Signature:
        function = function.get_canonical()
        arguments = function.argument_types() if function.kind == TypeKind.FUNCTIONPROTO else []
        return Signature(tuple(self.spell(argument) for argument in arguments), self.spell(function.get_result()))

    def spell(self, ctype: Any, context: str = "") -> str:
        ctype = ctype.get_canonical()
        kind, bits = ctype.kind.name, ctype.get_size() * 8
        if kind in SIGNED | UNSIGNED:
            return f"{'i' if kind in SIGNED else 'u'}{bits}"
        if kind in ("FLOAT", "DOUBLE"):
            return f"f{bits}"
        if kind == "CONSTANTARRAY":
            return f"[{self.spell(ctype.element_type, context)}; {ctype.element_count}]"
        if kind == "RECORD":
            return self.record(ctype, context)
        if kind == "VOID":
            return "()"
        target = ctype.get_pointee().get_canonical()
        if target.kind == TypeKind.FUNCTIONPROTO:
            signature = self.signature(target)
            result = "" if signature.result == "()" else f" -> {signature.result}"
            return f'Option<extern "C" fn({", ".join(signature.arguments)}){result}>'
        return "u64" if target.kind == TypeKind.VOID or target.get_size() < 0 else f"Ptr<{self.spell(target)}>"

    def record(self, ctype: Any, context: str) -> str:
        declaration = ctype.get_declaration()
        if declaration.hash in self.record_names:
            return self.record_names[declaration.hash]
        tag = declaration.spelling
        name = re.sub(r"_(st|union|struct)$", "", tag) if re.fullmatch(r"\w+", tag) else context
        self.record_names[declaration.hash] = name
        is_union, is_tagged = declaration.kind == Kind.UNION_DECL, name != context
        spelling = ctype.spelling.removeprefix("const ") if is_tagged else self.field_spelling
        fields, c_names = [], []
        for field in ctype.get_fields():
            field_name, field_type = field.spelling, field.type
            if not re.fullmatch(r"\w+", field_name):
                # An unnamed union whose first member fills it is that member.
                first = next(field_type.get_canonical().get_fields())
                fills = first.type.get_size() == field_type.get_size() and "reserved" not in first.spelling
                fills &= first.type.get_canonical().kind != TypeKind.CONSTANTARRAY
                field_name, field_type = (first.spelling, first.type) if fills else ("variant", field_type)
            c_names.append("-" if field_name == "variant" else field_name)
            is_named = spelling and field_name != "variant"
            self.field_spelling = f"__typeof__((({spelling} *)0)->{field_name})" if is_named else ""
            spelled = self.spell(field_type, f"{name}_{field_name}")
            fields.append(f"{KEYWORDS.get(field_name, field_name)}: {spelled}")
        macro = "c_union" if is_union else "c_struct"
        self.records.append(f"{macro}!({name}, {ctype.get_size()}, {ctype.get_align()}, {', '.join(fields)});")
        if spelling:
            self.layouts.append(f'    ("{spelling}", size_of::<{name}>(), "{" ".join(c_names)}", {name}::OFFSETS),')
        return name

    def enumerators(self, tag: str) -> list[tuple[str, int]]:
        enum = next(c for c in self.cursors if c.kind == Kind.ENUM_DECL and c.spelling == tag)
        return [(item.spelling, item.enum_value) for item in enum.get_children() if self.is_enumerator(item)]

    @staticmethod
    def is_enumerator(cursor: Any) -> bool:
        return bool(cursor.kind == Kind.ENUM_CONSTANT_DECL)

    def constants(self) -> dict[str, int]:
        values: dict[str, int] = {}
        for cursor in self.cursors:
            if cursor.kind == Kind.ENUM_DECL:
                values |= {c.spelling: c.enum_value for c in cursor.get_children() if self.is_enumerator(c)}
            elif cursor.kind == Kind.MACRO_DEFINITION:
                number = NUMBER.fullmatch("".join(token.spelling for token in list(cursor.get_tokens())[1:]))
                if number:
                    values[cursor.spelling] = int(number[1], 0)
        return {name: value for name, value in values.items() if self.wanted_constants.match(name)}

    def rust(self, status_enum: str) -> list[str]:
        """Call it last, when every signature has been spelled."""
        constants = [f"pub const {name}: u32 = {value & 0xFFFFFFFF};" for name, value in self.constants().items()]
        names = [f'    ({value}, c"{name}"),' for name, value in self.enumerators(status_enum)]
        return [
            "use crate::Ptr;",
            *self.records,
            *constants,
            "pub const LAYOUTS: &[crate::Layout] = &[",
            *self.layouts,
            "];",
            "pub const STATUS_NAMES: &[(u32, &std::ffi::CStr)] = &[",
            *names,
            "];",
        ]
