"""Asks a model through evalfarm's gateway, which adds the key. Its providers' own SDKs work too."""

import json
import os
import sys
import urllib.parse
import urllib.request


def post(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"content-type": "application/json"})
    try:
        return json.load(urllib.request.urlopen(request))
    except urllib.error.HTTPError as error:
        sys.exit(f"Error {error.code}: {error.read().decode()}")


def ask(model, system, text):
    question = {"role": "user", "content": text}
    if "ANTHROPIC_BASE_URL" in os.environ:
        body = {"model": model, "max_tokens": 4096, "system": system, "messages": [question]}
        reply = post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body)
        return "".join(block.get("text", "") for block in reply["content"])
    if "GOOGLE_GEMINI_BASE_URL" in os.environ:
        body = {"systemInstruction": {"parts": [{"text": system}]}, "contents": [{"role": "user", "parts": [{"text": text}]}]}
        reply = post(f"{os.environ['GOOGLE_GEMINI_BASE_URL']}/v1beta/models/{model}:generateContent", body)
        parts = reply.get("candidates", [{}])[0].get("content", {}).get("parts", [])
        return "".join(part.get("text", "") for part in parts)
    if "AWS_ENDPOINT_URL_BEDROCK_RUNTIME" in os.environ:
        body = {"system": [{"text": system}], "messages": [{"role": "user", "content": [{"text": text}]}]}
        path = f"/model/{urllib.parse.quote(model, safe='')}/converse"
        reply = post(os.environ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"] + path, body)
        return "".join(block.get("text", "") for block in reply["output"]["message"]["content"])
    url = os.environ.get("OPENAI_BASE_URL") or os.environ.get("AZURE_OPENAI_ENDPOINT")
    if url:
        body = {"model": model, "messages": [{"role": "system", "content": system}, question]}
        return post(url + "/chat/completions", body)["choices"][0]["message"]["content"] or ""
    sys.exit("Error: to call a model, the config needs upstreams under [sandbox].")
