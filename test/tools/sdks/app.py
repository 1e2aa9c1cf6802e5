"""Asks a model through the client that stdin names. No client is given a URL or a key."""
import json
import sys

TEXT = "héllo 世界 again"
MESSAGES = [{"role": "user", "content": TEXT}]
BEDROCK_CLAUDE = "global.anthropic.claude-haiku-4-5-20251001-v1:0"


def claude(name, model):
    import anthropic

    api = getattr(anthropic, name)()
    request = {"model": model, "max_tokens": 50, "messages": MESSAGES}

    def stream():
        with api.messages.stream(**request) as events:
            return events.get_final_text()

    return {"whole": lambda: api.messages.create(**request).content[0].text, "stream": stream}


def gpt(name, model):
    import openai

    api = getattr(openai, name)()

    def ask(**more):
        return api.chat.completions.create(model=model, messages=MESSAGES, **more)

    return {
        "whole": lambda: ask().choices[0].message.content,
        "stream": lambda: "".join(chunk.choices[0].delta.content or "" for chunk in ask(stream=True)),
        "embed": lambda: len(api.embeddings.create(model="text-embedding-3-small", input=TEXT).data[0].embedding),
    }


def google(**options):
    from google import genai

    api = genai.Client(**options)
    request = {"model": "gemini-2.5-flash", "contents": TEXT}
    return {
        "whole": lambda: api.models.generate_content(**request).text,
        "stream": lambda: "".join(chunk.text for chunk in api.models.generate_content_stream(**request)),
        "embed": lambda: len(api.models.embed_content(model="gemini-embedding-001", contents=TEXT).embeddings[0].values),
    }


def aws():
    import boto3

    api = boto3.client("bedrock-runtime")
    request = {"modelId": BEDROCK_CLAUDE, "messages": [{"role": "user", "content": [{"text": TEXT}]}]}

    def stream():
        events = api.converse_stream(**request)["stream"]
        return "".join(event["contentBlockDelta"]["delta"]["text"] for event in events if "contentBlockDelta" in event)

    def embed():
        reply = api.invoke_model(modelId="amazon.titan-embed-text-v2:0", body=json.dumps({"inputText": TEXT}))
        return len(json.load(reply["body"])["embedding"])

    def refused():
        try:
            api.converse(**request, toolConfig={"tools": [{"systemTool": {"name": "nova_grounding"}}]})
        except api.exceptions.AccessDeniedException as error:
            return type(error).__name__

    return {
        "whole": lambda: api.converse(**request)["output"]["message"]["content"][0]["text"],
        "stream": stream,
        "embed": embed,
        "refused": refused,
    }


CLIENTS = {
    "anthropic": lambda: claude("Anthropic", "claude-haiku-4-5"),
    "anthropic_bedrock": lambda: claude("AnthropicBedrock", BEDROCK_CLAUDE),
    "anthropic_vertex": lambda: claude("AnthropicVertex", "claude-haiku-4-5@20251001"),
    "openai": lambda: gpt("OpenAI", "gpt-5-mini"),
    "azure": lambda: gpt("AzureOpenAI", "gpt-prod"),
    "gemini": google,
    "vertex": lambda: google(vertexai=True),
    "vertex_project": lambda: google(vertexai=True, project="mine", location="us-central1"),
    "project_only": lambda: google(project="mine"),
    "aws": aws,
}

client, form = sys.stdin.read().split()
print(CLIENTS[client]()[form]())
