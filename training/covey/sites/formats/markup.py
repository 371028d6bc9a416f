"""Parses users' XML: no entities, no namespaces and no deep nesting."""

from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from covey.errors import InputError
from covey.sites.survey import Survey

MAX_DEPTH = 100


def parse_xml(survey: Survey, content: bytes, kind: str) -> Element:
    """Tags lose their prefixes: Google Earth writes some that it never declares."""
    builder, parser, depth = TreeBuilder(), expat.ParserCreate(), 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > MAX_DEPTH:
            raise survey.refusal("it is nested too deeply")
        builder.start(tag.rpartition(":")[2], attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag.rpartition(":")[2])

    def doctype(*_: object) -> NoReturn:
        raise survey.refusal(f"it is not valid {kind}: it has a DOCTYPE")

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = builder.data, doctype
    try:
        parser.Parse(content.lstrip(), True)
    except InputError:
        raise
    except expat.ExpatError as error:
        invalid_byte = expat.errors.messages[error.code] == expat.errors.XML_ERROR_INVALID_TOKEN
        hint = ". If its text is not UTF-8, save it as UTF-8" * invalid_byte
        raise survey.refusal(f"it is not valid {kind}: {error}{hint}") from None
    except (ValueError, LookupError):
        raise survey.refusal("its encoding cannot be read: save it as UTF-8") from None
    return builder.close()
