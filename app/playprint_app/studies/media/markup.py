"""The Markdown of participants' texts, whose image syntax embeds uploaded files."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from markupsafe import escape

from playprint_app.studies.media.formats import NAME_PATTERN, get_media_kind


class MediaReference(NamedTuple):
    """The target and the alternative text of `![alt_text](name)`."""

    name: str
    alt_text: str

    @property
    def is_playable(self) -> bool:
        """Whether `name` is that of an audio or video file."""
        return bool(NAME_PATTERN.fullmatch(self.name)) and get_media_kind(self.name) != "image"


def _read_reference(token: Token) -> MediaReference:
    parts = (child.content or " " * (child.type == "softbreak") for child in token.children or ())
    return MediaReference(str(token.attrs["src"]), "".join(parts).strip())


def _render_image(
    renderer: RendererHTML, tokens: Sequence[Token], index: int, _: OptionsDict, env: EnvType
) -> str:
    name, alt_text = _read_reference(tokens[index])
    if "render_file" in env and NAME_PATTERN.fullmatch(name):
        return str(env["render_file"](kind=get_media_kind(name), name=name, alt_text=alt_text))
    # Any other target is only linked, so that no page makes a third-party request.
    attributes = renderer.renderAttrs(Token("link_open", "a", 1, attrs={"href": name}))
    return f"!<a{attributes}>{escape(alt_text)}</a>"


MARKDOWN = MarkdownIt("commonmark", {"html": False, "breaks": True})
MARKDOWN.add_render_rule("image", _render_image)


@lru_cache(maxsize=256)
def find_references(text: str) -> tuple[MediaReference, ...]:
    """Returns the images in the Markdown `text` whose target is not a URL, in order."""
    blocks = MARKDOWN.parse(text) if "![" in text else ()
    images = (token for block in blocks for token in block.children or () if token.type == "image")
    return tuple(item for item in map(_read_reference, images) if "//" not in item.name)
