// Asks a model through the client that stdin names. None of the makers' own clients is given a URL or a key.
import { readFileSync } from "node:fs";

const [client, form] = readFileSync(0, "utf8").trim().split(" ");
const text = "héllo 世界 again";
const messages = [{ role: "user", content: text }];
const BEDROCK_CLAUDE = "global.anthropic.claude-haiku-4-5-20251001-v1:0";

async function joined(stream, textOf) {
  let whole = "";
  for await (const event of stream) whole += textOf(event) ?? "";
  return whole;
}

function claude(api, model) {
  const request = { model, max_tokens: 50, messages };
  return {
    whole: async () => (await api.messages.create(request)).content[0].text,
    stream: () => api.messages.stream(request).finalText(),
  };
}

function gpt(api, model) {
  return {
    whole: async () => (await api.chat.completions.create({ model, messages })).choices[0].message.content,
    stream: () => api.chat.completions.stream({ model, messages }).finalContent(),
    embed: async () =>
      (await api.embeddings.create({ model: "text-embedding-3-small", input: text })).data[0].embedding
        .length,
  };
}

async function google(options) {
  const { models } = new (await import("@google/genai")).GoogleGenAI(options);
  const request = { model: "gemini-2.5-flash", contents: text };
  return {
    whole: async () => (await models.generateContent(request)).text,
    stream: async () => joined(await models.generateContentStream(request), (chunk) => chunk.text),
    embed: async () =>
      (await models.embedContent({ model: "gemini-embedding-001", contents: text })).embeddings[0].values
        .length,
  };
}

async function vercel(provider, model, embeddingModel) {
  const { embed, generateText, streamText } = await import("ai");
  return {
    whole: async () => (await generateText({ model: provider(model), messages })).text,
    stream: () => streamText({ model: provider(model), messages }).text,
    embed: async () =>
      (await embed({ model: provider.embedding(embeddingModel), value: text })).embedding.length,
  };
}

const clients = {
  anthropic: async () => claude(new (await import("@anthropic-ai/sdk")).Anthropic(), "claude-haiku-4-5"),
  anthropic_bedrock: async () =>
    claude(new (await import("@anthropic-ai/bedrock-sdk")).AnthropicBedrock(), BEDROCK_CLAUDE),
  anthropic_vertex: async () =>
    claude(new (await import("@anthropic-ai/vertex-sdk")).AnthropicVertex(), "claude-haiku-4-5@20251001"),
  openai: async () => gpt(new (await import("openai")).OpenAI(), "gpt-5-mini"),
  azure: async () =>
    gpt(
      new (await import("openai")).AzureOpenAI({ endpoint: process.env.AZURE_OPENAI_ENDPOINT }),
      "gpt-prod",
    ),
  gemini: () => google({}),
  vertex: () => google({ vertexai: true }),
  vertex_project: () => google({ vertexai: true, project: "mine", location: "us-central1" }),
  project_only: () => google({ project: "mine" }),
  async aws() {
    const api = new (await import("@aws-sdk/client-bedrock-runtime")).BedrockRuntime();
    const request = { modelId: BEDROCK_CLAUDE, messages: [{ role: "user", content: [{ text }] }] };
    const embedding = { modelId: "amazon.titan-embed-text-v2:0", body: JSON.stringify({ inputText: text }) };
    const toolConfig = { tools: [{ systemTool: { name: "nova_grounding" } }] };
    return {
      whole: async () => (await api.converse(request)).output.message.content[0].text,
      stream: async () =>
        joined((await api.converseStream(request)).stream, (event) => event.contentBlockDelta?.delta.text),
      embed: async () =>
        JSON.parse((await api.invokeModel(embedding)).body.transformToString()).embedding.length,
      refused: () => api.converse({ ...request, toolConfig }).catch(({ name }) => name),
    };
  },
  // The AI SDK reads no variable for Gemini's URL.
  async ai_gemini() {
    const settings = { baseURL: process.env.GOOGLE_GEMINI_BASE_URL, apiKey: process.env.GEMINI_API_KEY };
    const provider = (await import("@ai-sdk/google")).createGoogleGenerativeAI(settings);
    return vercel(provider, "gemini-2.5-flash", "gemini-embedding-001");
  },
  ai_bedrock: async () =>
    vercel((await import("@ai-sdk/amazon-bedrock")).bedrock, BEDROCK_CLAUDE, "amazon.titan-embed-text-v2:0"),
};

console.log(String(await (await clients[client]())[form]()));
