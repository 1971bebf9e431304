// Sends requests to the gateway. Paths are relative, so the page also works below a proxy's prefix.

import { ApiError } from "./errors.js";

export async function send(path, { json, ...options } = {}) {
  const posting = json && { method: "POST", body: JSON.stringify(json) };
  const response = await fetch(path, { ...posting, ...options });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new ApiError(body, response.status, response.headers.get("Retry-After"));
}

// `fetch` cannot report how much of a body it has sent.
export function putFile(path, file, { headers, signal, onProgress }) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const request = new XMLHttpRequest();
    request.open("PUT", path);
    request.responseType = "json";
    for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
    request.upload.onprogress = (event) => onProgress(event.loaded / (event.total || 1));
    request.onloadend = () => {
      if (request.status >= 200 && request.status < 300) resolve(request.response);
      else if (!request.status) reject(new Error("the upload was cut off"));
      else reject(new ApiError(request.response, request.status, request.getResponseHeader("Retry-After")));
    };
    signal.addEventListener("abort", () => request.abort());
    request.send(file);
  });
}

// Yields the JSON of each server-sent event.
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { value, done } = await reader.read();
    if (done) throw new Error("the connection ended before the answer did");
    const finished = (unfinished + value).split("\n\n");
    unfinished = finished.pop();
    for (const event of finished.filter((event) => event.startsWith("data: "))) {
      const data = event.slice("data: ".length);
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new ApiError(chunk);
      yield chunk;
    }
  }
}
