"""How OpenAI-compatible servers differ, as profiles of the loopback server.

Only llama.cpp's was checked against the real thing. The others are modelled on those servers'
SDKs, source, documentation and users' reports.
"""

import json
import re

from aiohttp import web

KEY = "sk-test-0123456789abcdefghij"
MODEL = "scripted"
CONTEXT_WORDS = 300
REASONING = "Let me think this over."
PROMPT_TOKENS, CACHED_TOKENS, ANSWER_TOKENS, REASONING_TOKENS = 100, 40, 10, 30
MISREAD = "a new reply, not a continuation"
SIGNATURE = {"google": {"thought_signature": "c2lnbmVk"}}
DETAILS = [{"type": "reasoning.encrypted", "data": "c2lnbmVk"}]
NOT_OPENAIS = ("continue_final_message", "add_generation_prompt", "grammar", "provider")


def tokens_of(text):
    return re.findall(r"\s*\S+|\s+", text)


class OpenAI:
    """OpenAI's older models. The other profiles say how they differ from this one."""

    most_samples = 128
    reasons = False
    reports_cached = True
    checks_key = checks_model = checks_length = True
    owner = "system"
    takes_prefill = False  # reliably, whatever the model
    gives_logprobs = True
    takes_top_p = True
    unknown_fields = NOT_OPENAIS  # those that it rejects; it ignores any other

    def refuse(self, request, body):
        key = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.checks_key and key != KEY:
            return self.bad_key(key)
        if self.checks_model and body["model"] != MODEL:
            return self.no_model(body["model"])
        if self.checks_length and len(str(body["messages"]).split()) > CONTEXT_WORDS:
            return self.too_long()
        for field in body.keys() & self.unknown_fields:
            return self.error(400, f"Unrecognized request argument supplied: {field}")
        if self.gives_logprobs and body.get("top_logprobs", 0) > 20:
            return self.too_many_logprobs(body["top_logprobs"])
        for turn in body["messages"]:
            if turn.get("tool_calls") and not self.accepts_back(turn):
                return self.error(400, "The turn with tool calls is not as it was given.")
        return self.reject(body)

    def too_many_logprobs(self, asked):
        return self.error(
            400, "Invalid value for 'top_logprobs': must be less than or equal to 20."
        )

    def accepts_back(self, turn):
        return all(isinstance(call["function"]["arguments"], str) for call in turn["tool_calls"])

    def continues(self, body):
        return False

    def tool_message(self, name):
        function = {"name": name, "arguments": '{"city": "Oslo"}'}
        call = {"id": "call_x1", "type": "function", "function": function}
        return self.message("") | {"tool_calls": [call]}

    def tokens(self, body, text):
        return tokens_of(text) if self.gives_logprobs and body.get("logprobs") else None

    def choice(self, body, text):
        last = body["messages"][-1]
        if "tools" in body and last["role"] == "user":
            message = self.tool_message(body["tools"][0]["function"]["name"])
            return {"message": {"role": "assistant", **message}, "finish_reason": "tool_calls"}
        if last["role"] == "assistant" and not self.continues(body):
            text = MISREAD
        choice = {"message": {"role": "assistant", **self.message(text)}, "finish_reason": "stop"}
        if (tokens := self.tokens(body, text)) is not None:
            others = [{"token": f"<{k}>", "logprob": -9.0} for k in range(1, body["top_logprobs"])]
            chosen = [{"token": token, "logprob": -0.5} for token in tokens]
            content = [each | {"top_logprobs": [each, *others]} for each in chosen]
            choice["logprobs"] = {"content": content}
        return choice

    def error(self, status, message, code=None, param=None):
        fields = {"message": message, "type": "invalid_request_error", "param": param, "code": code}
        return web.json_response({"error": fields}, status=status)

    def bad_key(self, key):
        return self.error(401, f"Incorrect API key provided: {key}.", "invalid_api_key")

    def no_model(self, name):
        return self.error(404, f"The model `{name}` does not exist.", "model_not_found")

    def too_long(self):
        message = "This model's maximum context length is 300 tokens. Lower max_tokens."
        return self.error(400, message, "context_length_exceeded", "messages")

    def reject(self, body):
        if len(body.get("stop", ())) > 4:
            message = "Invalid 'stop': array too long. Expected an array with maximum length 4."
            return self.error(400, message, "array_above_max_length", "stop")
        return None

    def message(self, text):
        return {"content": text}

    def usage(self, samples):
        reasoning = samples * REASONING_TOKENS * self.reasons
        written = samples * ANSWER_TOKENS + reasoning
        usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": written}
        usage["total_tokens"] = PROMPT_TOKENS + written
        usage["prompt_tokens_details"] = (
            {"cached_tokens": CACHED_TOKENS} if self.reports_cached else None
        )
        return usage

    def completion(self, body, texts):
        for marker in body.get("stop", ()):
            texts = [text.partition(marker)[0] for text in texts]
        kept = texts[: self.most_samples]
        choices = [{"index": i, **self.choice(body, text)} for i, text in enumerate(kept)]
        return {"choices": choices, "usage": self.usage(len(choices))}

    async def answer(self, request, body, texts):
        return web.json_response(self.completion(body, texts))


class OpenAIReasoning(OpenAI):
    most_samples = 1
    reasons = True
    takes_top_p = False

    def reject(self, body):
        is_reasoning = body.get("reasoning_effort") != "none"
        if "tools" in body and is_reasoning:
            message = "Function tools with reasoning_effort are not supported in this endpoint."
            return self.error(400, message, param="reasoning_effort")
        for field in ("max_tokens", "n", "stop", "top_p", *["logprobs"] * is_reasoning):
            if field in body:
                message = f"Unsupported parameter: '{field}' is not supported with this model."
                message += " Use 'max_completion_tokens' instead." * (field == "max_tokens")
                return self.error(400, message, "unsupported_parameter", field)
        if (value := body.get("temperature", 1)) != 1:
            message = (
                f"Unsupported value: 'temperature' does not support {value} with this model. "
                "Only the default (1) value is supported."
            )
            return self.error(400, message, "unsupported_value", "temperature")
        return None

    def usage(self, samples):
        details = {"reasoning_tokens": REASONING_TOKENS}
        return super().usage(samples) | {"completion_tokens_details": details}


class Azure(OpenAIReasoning):
    def bad_key(self, key):
        message = "Access denied due to invalid subscription key or wrong API endpoint."
        return web.json_response({"error": {"code": "401", "message": message}}, status=401)

    def no_model(self, name):
        message = "The API deployment for this resource does not exist."
        return self.error(404, message, "DeploymentNotFound")


class Anthropic(OpenAI):
    most_samples = 1
    reports_cached = gives_logprobs = takes_top_p = False
    unknown_fields = ()

    def no_model(self, name):
        return self.error(404, f"model: {name}", "not_found_error")

    def too_long(self):
        return self.error(400, "prompt is too long: 412 tokens > 300 maximum")

    def reject(self, body):
        if body.get("n", 1) != 1:
            return self.error(400, "n: Input should be 1")
        if "temperature" in body and "top_p" in body:
            return self.error(400, "`temperature` and `top_p` cannot both be specified.")
        if body.get("temperature", 1) > 1:
            return self.error(400, "temperature: range: 0..1")
        if not all(marker.strip() for marker in body.get("stop", ())):
            return self.error(400, "stop_sequences: each stop sequence must contain non-whitespace")
        return None


class Gemini(OpenAI):
    most_samples = 8
    reasons = True
    owner = "google"
    gives_logprobs = False
    unknown_fields = (*NOT_OPENAIS, "logprobs")

    def tool_message(self, name):
        message = super().tool_message(name)
        message["tool_calls"][0] |= {"id": "", "extra_content": SIGNATURE}
        return message

    def accepts_back(self, turn):
        return turn["tool_calls"][0].get("extra_content") == SIGNATURE

    def error(self, status, message, code="INVALID_ARGUMENT", param=None):
        fields = {"code": status, "message": message, "status": code}
        return web.json_response([{"error": fields}], status=status)

    def bad_key(self, key):
        return self.error(400, "API key not valid. Please pass a valid API key.")

    def no_model(self, name):
        return self.error(404, f"models/{name} is not found for API version v1main", "NOT_FOUND")

    def too_long(self):
        return self.error(400, "The input token count (412) exceeds the maximum allowed (300).")

    def reject(self, body):
        if body.get("n", 1) > 8:
            return self.error(
                400,
                f"Unable to submit request because it has a candidateCount value of {body['n']} "
                "but the supported range is from 1 (inclusive) to 9 (exclusive).",
            )
        return None

    def usage(self, samples):
        return super().usage(samples) | {"completion_tokens": samples * ANSWER_TOKENS}


class GeminiOneCandidate(Gemini):
    most_samples = 1

    def reject(self, body):
        if body.get("n", 1) > 1:
            return self.error(400, "Multiple candidates is not enabled for this model")
        return None


class VLLM(OpenAI):
    reasons = takes_prefill = True
    reports_cached = False
    owner = "vllm"
    unknown_fields = ()

    def continues(self, body):
        return body.get("continue_final_message") and body.get("add_generation_prompt") is False

    def too_many_logprobs(self, asked):
        message = f"Requested sample logprobs of {asked}, which is greater than max allowed: 20"
        return self.error(400, message)

    def completion(self, body, texts):
        return super().completion(body, texts) | {"prompt_logprobs": None}

    def error(self, status, message, code=None, param=None):
        fields = {"message": message, "type": "BadRequestError", "param": None, "code": status}
        return web.json_response({"object": "error", **fields}, status=status)

    def bad_key(self, key):
        return web.json_response({"error": "Unauthorized"}, status=401)

    def reject(self, body):
        if body.get("n", 1) > 1 and body.get("temperature") == 0:
            return self.error(400, f"n must be 1 when using greedy sampling, got {body['n']}.")
        return None

    def message(self, text):
        return {"content": text, "reasoning": REASONING}


class SGLang(OpenAI):
    takes_prefill = True
    checks_model = False
    owner = "sglang"
    unknown_fields = ()

    def continues(self, body):
        return body.get("continue_final_message")

    def choice(self, body, text):
        return super().choice(body, text) | {"matched_stop": 2}


class LlamaCpp(OpenAI):
    most_samples = 2
    reasons = takes_prefill = True
    checks_model = False
    owner = "llamacpp"
    unknown_fields = ()

    def too_many_logprobs(self, asked):
        return None

    def continues(self, body):
        return True

    def tokens(self, body, text):
        if not body.get("top_logprobs"):
            return None
        thought = "" if body["messages"][-1]["role"] == "assistant" else REASONING
        return [
            *tokens_of(thought and f"<think>\n{thought}\n</think>"),
            "\n\n",
            *tokens_of(text),
            "",
        ]

    def choice(self, body, text):
        choice = super().choice(body, text)
        if (last := body["messages"][-1])["role"] == "assistant":
            choice["message"] = {"role": "assistant", "content": last["content"] + text}
        return choice

    def error(self, status, message, code="invalid_request_error", param=None):
        fields = {"code": status, "message": message, "type": code}
        return web.json_response({"error": fields}, status=status)

    def bad_key(self, key):
        return self.error(401, "Invalid API Key", "authentication_error")

    def too_long(self):
        message = "request (412 tokens) exceeds the available context size (300 tokens)"
        return self.error(400, message, "exceed_context_size_error")

    def reject(self, body):
        if body.get("n", 1) > self.most_samples:
            message = "n_cmpl cannot be greater than the number of slots, please increase -np"
            return self.error(400, message)
        if "grammar" in body and "tools" in body:
            return self.error(400, "Cannot use custom grammar constraints with tools.")
        if "grammar" in body and "response_format" in body:
            return self.error(500, "Cannot use both json_schema and grammar")
        return None

    def message(self, text):
        return {"content": text, "reasoning_content": REASONING}

    def completion(self, body, texts):
        return super().completion(body, texts) | {"usage": self.usage(1), "timings": {}}


class LlamaCppInline(LlamaCpp):
    def message(self, text):
        return {"content": f"<think>\n{REASONING}\n</think>\n\n{text}"}


class Ollama(OpenAI):
    most_samples = 1
    reports_cached = checks_key = checks_length = False
    owner = "library"
    unknown_fields = ()

    def too_many_logprobs(self, asked):
        return self.error(400, "top_logprobs must be between 0 and 20")

    def completion(self, body, texts):
        return super().completion(body, texts) | {"system_fingerprint": "fp_ollama"}

    def no_model(self, name):
        return self.error(404, f'model "{name}" not found, try pulling it first')

    def reject(self, body):
        assert "max_tokens" in body, "Ollama would write without a limit"


class OpenRouter(OpenAI):
    most_samples = 1
    unknown_fields = ()

    def tokens(self, body, text):
        is_required = body.get("provider", {}).get("require_parameters")
        return super().tokens(body, text) if is_required else None

    def tool_message(self, name):
        return super().tool_message(name) | {"reasoning_details": DETAILS}

    def accepts_back(self, turn):
        return turn.get("reasoning_details") == DETAILS

    def completion(self, body, texts):
        return super().completion(body, texts) | {"id": "gen-1", "provider": "Some Cloud"}

    def error(self, status, message, code=None, param=None):
        return web.json_response({"error": {"code": status, "message": message}}, status=status)

    def no_model(self, name):
        return self.error(400, f"{name} is not a valid model ID")

    def too_long(self):
        metadata = {"raw": '{"error": {"message": "maximum context length is 300 tokens"}}'}
        fields = {"code": 400, "message": "Provider returned error", "metadata": metadata}
        return web.json_response({"error": fields})

    def usage(self, samples):
        return super().usage(samples) | {"cost": 0.003}


class DeepSeek(OpenAI):
    most_samples = 1
    reasons = takes_prefill = True
    owner = "deepseek"
    unknown_fields = ()

    def continues(self, body):
        return body["messages"][-1].get("prefix")

    def accepts_back(self, turn):
        return turn.get("reasoning_content") == REASONING

    def bad_key(self, key):
        return self.error(401, f"Authentication Fails, Your api key: ****{key[-4:]} is invalid")

    def no_model(self, name):
        return self.error(400, "Model Not Exist")

    def reject(self, body):
        if body.get("n", 1) != 1:
            return self.error(400, "Invalid n value (currently only n = 1 is supported)")
        kind = body.get("response_format", {}).get("type")
        if kind == "json_schema":
            return self.error(400, "This response_format type is unavailable now")
        if kind == "json_object" and "json" not in str(body["messages"]).lower():
            return self.error(400, "Prompt must contain the word 'json' to use 'json_object'.")
        return None

    def message(self, text):
        return {"content": text, "reasoning_content": REASONING}

    def usage(self, samples):
        cached = {"prompt_tokens_details": None, "prompt_cache_hit_tokens": CACHED_TOKENS}
        return super().usage(samples) | cached

    async def answer(self, request, body, texts):
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        for piece in ("\n", "\n", json.dumps(self.completion(body, texts))):
            await response.write(piece.encode())
        return response


class Groq(OpenAI):
    most_samples = 1
    gives_logprobs = False

    def too_long(self):
        message = "Request too large for model on tokens per minute (TPM): Limit 300, Requested 412"
        return self.error(413, message, "rate_limit_exceeded")

    def reject(self, body):
        if body.get("n", 1) > 1:
            return self.error(400, "'n' : number must be at most 1")
        if "logprobs" in body:
            return self.error(400, "`logprobs` is not supported with this model")
        if body.get("response_format", {}).get("type") == "json_schema":
            message = "This model does not support response format `json_schema`."
            return self.error(400, message, param="response_format")
        return super().reject(body)


PROFILES = [
    *(OpenAI, OpenAIReasoning, Azure, Anthropic, Gemini, GeminiOneCandidate, VLLM),
    *(SGLang, LlamaCpp, LlamaCppInline, Ollama, OpenRouter, DeepSeek, Groq),
]
