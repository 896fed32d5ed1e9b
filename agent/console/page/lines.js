// Calls that may take long, and so answer a line at a time.

import { post } from "./api.js";

/**
 * Gives `take` every line but the last, which it returns. A reply that stops before that is a failure.
 * @template {keyof LongCalls} Name
 * @param {Name} name
 * @param {LongCalls[Name]["request"]} body
 * @param {AbortSignal} signal
 * @param {(line: LongCalls[Name]["line"]) => void} take
 * @returns {Promise<LongCalls[Name]["end"]>}
 */
export async function longCall(name, body, signal, take) {
  const reader = (await post(name, body, signal)).body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const read = await reader?.read().catch(() => {});
    if (!read || read.done) throw new Error("the console stopped before it had finished");
    const lines = (rest + read.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines.map((text) => JSON.parse(text))) {
      if (line.type === "end") return line;
      take(line);
    }
  }
}
