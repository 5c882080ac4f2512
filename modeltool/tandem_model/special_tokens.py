"""Which tokens begin and end a sequence, and the chat template."""

from dataclasses import dataclass

import gguf

from tandem_model.errors import ModelError
from tandem_model.fields import Fields
from tandem_model.folder import Folder

_TEMPLATE_FILE = "chat_template.jinja"
_MAX_END_TOKENS = 3  # GGUF has fields for the end of a sequence, of a turn and of a message


@dataclass(frozen=True)
class SpecialTokens:
    begin: int
    ends: list[int]
    add_begin: bool
    chat_template: str | None

    def write(self, writer: gguf.GGUFWriter) -> None:
        writer.add_bos_token_id(self.begin)
        setters = (writer.add_eos_token_id, writer.add_eot_token_id, writer.add_eom_token_id)
        for add, token in zip(setters, self.ends, strict=False):
            add(token)
        writer.add_add_bos_token(self.add_begin)
        writer.add_add_eos_token(False)  # a prompt is there to be continued
        if self.chat_template:
            writer.add_chat_template(self.chat_template)


def read_special_tokens(
    folder: Folder, config: Fields, tokenizer: Fields, tokens: list[str]
) -> SpecialTokens:
    settings, token_map, generation = (
        Fields(folder.read_optional_json(name), folder.label(name))
        for name in ("tokenizer_config.json", "special_tokens_map.json", "generation_config.json")
    )

    def ids(role: str) -> list[int]:
        """From every file that names some, the tokenizer's own first."""
        named = _by_text(settings, role, tokens) or _by_text(token_map, role, tokens)
        numbered = _by_id(generation, f"{role}_id", tokens) or _by_id(config, f"{role}_id", tokens)
        return list(dict.fromkeys(named + numbered))

    ends = ids("eos_token")
    if not 1 <= len(ends) <= _MAX_END_TOKENS:
        raise ModelError(
            f"{folder.label()} names {len(ends)} end tokens (eos_token, eos_token_id); "
            f"it needs from 1 to {_MAX_END_TOKENS}"
        )
    prepended = _prepended(tokenizer, tokens)
    begins = prepended + ids("bos_token")
    add_begin = settings.flag("add_bos_token", default=bool(prepended))
    if add_begin and not begins:
        raise settings.error("bos_token", "add_bos_token needs one")
    # Left unset, llama.cpp would pick an ordinary token.
    begin = (begins or ends)[0]
    return SpecialTokens(begin, ends, add_begin, _chat_template(folder, settings))


def _by_text(fields: Fields, key: str, tokens: list[str]) -> list[int]:
    if not fields.has(key):
        return []
    is_object = isinstance(fields.values[key], dict)
    text = fields.child(key).text("content") if is_object else fields.text(key)
    if text not in tokens:
        raise fields.error(key, "tokenizer.json has no such token")
    return [tokens.index(text)]


def _by_id(fields: Fields, key: str, tokens: list[str]) -> list[int]:
    if not fields.has(key):
        return []
    value = fields.values[key]
    ids = value if isinstance(value, list) else [value]
    if not all(type(index) is int and 0 <= index < len(tokens) for index in ids):
        raise fields.error(key, f"token ids run from 0 to {len(tokens) - 1}")
    return ids


def _prepended(tokenizer: Fields, tokens: list[str]) -> list[int]:
    """The token, if any, that the tokenizer puts before every text."""
    processor = tokenizer.child("post_processor")
    for step in processor.children("processors") or [processor]:
        if pieces := step.children("single"):
            return _by_text(pieces[0].child("SpecialToken"), "id", tokens)
    return []


def _chat_template(folder: Folder, settings: Fields) -> str | None:
    if folder.has(_TEMPLATE_FILE):
        return folder.read_text(_TEMPLATE_FILE)
    if not isinstance(settings.values.get("chat_template"), list):
        return settings.text("chat_template", "") or None
    for choice in settings.children("chat_template"):
        if choice.text("name") == "default":
            return choice.text("template")
    raise settings.error("chat_template", "one of the templates must be named default")
