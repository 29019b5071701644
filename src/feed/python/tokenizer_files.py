"""A model's tokenizer and chat template, from its folder or from the Hugging Face Hub."""

import datetime
import json
import re
from pathlib import Path
from typing import Any

from exchange import Refusal, library, read_settings


class TokenizerFiles:
    def __init__(self, source: str) -> None:
        """`source` is a tokenizer.json, its folder, or a name on the Hub."""
        path = Path(source)
        self._source = source
        self._on_hub = (
            not path.exists() and bool(re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", source)) and path.suffix != ".json"
        )
        self._folder = path if path.is_dir() else path.parent
        self._template: Any = None
        loader = library("tokenizers", "text").Tokenizer
        file = self._file("tokenizer.json") if self._on_hub or path.is_dir() else path
        if not file.is_file():
            raise Refusal(
                f"there is no tokenizer.json {'in' if path.is_dir() else 'at'} '{source}'. Name the model's own with "
                "--tokenizer: a file, a folder, or a name on the Hugging Face Hub"
            )
        try:
            self.tokenizer = loader.from_str(file.read_text(encoding="utf-8-sig"))
        except Exception as error:  # the library raises plain Exception
            raise Refusal(f"cannot load the tokenizer '{file}': {error}. Name a tokenizer.json") from error
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()

    def _file(self, name: str) -> Path:
        """A path that may not exist."""
        if not self._on_hub:
            return self._folder / name
        hub = library("huggingface_hub", "text")
        try:
            return Path(hub.hf_hub_download(self._source, name))
        except Exception as error:  # the Hub's client raises many kinds
            if name != "tokenizer.json":
                return Path(self._source, name)
            cause = str(error).strip().splitlines()[0]
            raise Refusal(
                f"--tokenizer '{self._source}' is no file, and the Hub gave no tokenizer.json for that name: {cause}"
            ) from error

    def _load_template(self) -> Any:
        settings = read_settings(self._file("tokenizer_config.json"))
        file = self._file("chat_template.jinja")
        source = file.read_text(encoding="utf-8-sig") if file.is_file() else settings.get("chat_template")
        source = source or read_settings(self._file("chat_template.json")).get("chat_template")
        if isinstance(source, list):
            source = {each["name"]: each["template"] for each in source}.get("default")
        if not source:
            raise Refusal(f"the data holds messages, but '{self._source}' has no chat template. Give plain texts")

        def refuse(message: str) -> None:
            raise ValueError(message)

        # A template comes with a downloaded model, so it runs in a sandbox.
        environment = library("jinja2.sandbox", "text").ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = lambda value, **form: json.dumps(value, **{"ensure_ascii": False} | form)
        special = {
            key: value.get("content") if isinstance(value, dict) else value
            for key, value in settings.items()
            if key.endswith("_token")
        }
        # A fixed date keeps the result the same on every day.
        known = special | {"raise_exception": refuse, "strftime_now": datetime.date(2025, 1, 1).strftime}
        # The generation tag only marks the assistant's words for training.
        source = re.sub(r"(\{%-?\s*(?:end)?)generation(\s*-?%\})", r"\1with\2", source)
        return environment.from_string(source, known)

    def render(self, messages: list[Any]) -> str:
        try:
            self._template = self._template or self._load_template()
            return str(self._template.render(messages=messages, add_generation_prompt=messages[-1]["role"] == "user"))
        except Refusal:
            raise
        except Exception as error:  # a template may raise anything
            start = json.dumps(messages, ensure_ascii=False)[:80]
            raise Refusal(f"the chat template of '{self._source}' fails on the messages {start}: {error}") from error
