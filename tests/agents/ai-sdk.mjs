// One tool loop in the Vercel AI SDK: node ai-sdk.mjs GATEWAY_URL VARIANT
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [url, variant] = process.argv.slice(2);
const settings = { baseURL: `${url}/v1`, apiKey: "dummy" };
const models = {
  responses: createOpenAI(settings),
  chat: createOpenAI(settings).chat,
  anthropic: createAnthropic(settings),
  google: createGoogleGenerativeAI({ ...settings, baseURL: `${url}/v1beta` }),
};
const result = streamText({
  model: models[variant]("other-model"),
  prompt: "Get it.",
  stopWhen: stepCountIs(3),
  tools: {
    get_token: tool({
      inputSchema: z.object({ city: z.string() }),
      execute: async ({ city }) => `token-of-${city}`,
    }),
  },
});
console.log(await result.text);
