// The gateway's routes. Paths are relative, so the page also works below a proxy's prefix.

const STORED_KEY = "triton-rag-key";

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const savedKey = () => sessionStorage.getItem(STORED_KEY) ?? "";
export const saveKey = (key) => sessionStorage.setItem(STORED_KEY, key);

async function request(path, options = {}) {
  const headers = { "Content-Type": "application/json" };
  if (savedKey()) headers.Authorization = `Bearer ${savedKey()}`;
  const response = await fetch(path, { ...options, headers });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new ApiError(body.error?.message ?? `HTTP ${response.status}`, response.status);
}

export async function listCollections() {
  const { data } = await (await request("v1/models")).json();
  return data.map((model) => model.id);
}

// Yields each chunk of the answer. Aborting the signal hangs up, which frees the engine's slot.
export async function* streamChat(model, messages, signal) {
  const body = JSON.stringify({ model, messages, stream: true });
  const response = await request("v1/chat/completions", { method: "POST", body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { value, done } = await reader.read();
    if (done) throw new ApiError("the connection ended before the answer did");
    const events = (unfinished + value).split("\n\n");
    unfinished = events.pop();
    for (const event of events) {
      const data = event.slice("data: ".length);
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new ApiError(chunk.error.message);
      yield chunk;
    }
  }
}
