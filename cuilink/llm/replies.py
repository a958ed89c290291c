"""The bodies that chat endpoints send back."""

import json
import re
from typing import Any

from cuilink.llm.failure import CallError, EndpointError

_FINISH_ERRORS = {
    "length": "the LLM's answer was cut off at the token cap",
    "content_filter": "the LLM's content filter withheld the answer",
    "tool_calls": "the LLM called a tool instead of answering",
}


def answer_of(body: bytes) -> str:
    """The text of a completion, without the model's thoughts."""
    try:
        choice = json.loads(body)["choices"][0]
        content = choice["message"].get("content") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        answer: str = re.split(r"</think(?:ing)?>|</thought>", content)[-1].strip()
        unfinished = _FINISH_ERRORS.get(choice.get("finish_reason"))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise EndpointError("the LLM endpoint's reply is not a chat completion") from None
    if unfinished:
        raise CallError(unfinished)
    if not answer or re.search(r"<think(?:ing)?>|<thought>", answer):
        raise CallError("the LLM gave no answer")
    return answer


def error_of(body: bytes) -> dict[str, Any]:
    """OpenAI's error object, which Gemini wraps in an array. Any other body becomes its `message`."""
    try:
        parsed = json.loads(body)
        return dict((parsed[0] if isinstance(parsed, list) else parsed)["error"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return {"message": body.decode(errors="replace")}
