// Turns a failure into words for someone who knows nothing of the server.

const UNREACHABLE = "The server cannot be reached.";
// The gateway's own messages for these codes are meant for programmers and operators.
const PLAIN_WORDS = {
  unavailable: "The server is not ready. It may be restarting, so try again in a moment.",
  overloaded: "The server is busy. Try again in a moment.",
  internal_error: "Something went wrong on the server. Try again, and tell its operator if this goes on.",
  model_not_found: "This collection is no longer available.",
  document_not_found: "This document is no longer available.",
  missing_api_key: "This server needs a key.",
  invalid_api_key: "That key is unknown or was revoked.",
  provider_down: "Your sign-in cannot be renewed, because the sign-on provider does not answer.",
  expired_token: "Your sign-in has run out.",
};

export class ApiError extends Error {
  // `body` is the gateway's reply. A proxy's error page has no `error` in it.
  constructor(body, status, retryAfter) {
    super(body?.error?.message ?? "");
    this.code = body?.error?.code ?? (status === 413 ? "request_too_large" : "unavailable");
    this.status = status;
    this.retrySeconds = Number(retryAfter) || 1;
  }
}

export function plainWords(error) {
  if (!(error instanceof ApiError)) return UNREACHABLE;
  return PLAIN_WORDS[error.code] ?? asSentence(error.message || error.code.replaceAll("_", " "));
}

// Where a write is refused as unavailable, the gateway names a cause, such as a full disk, that waiting will not cure.
export function whyNotWritten(error) {
  return error.code === "unavailable" && error.message ? asSentence(error.message) : plainWords(error);
}

function asSentence(message) {
  return `${message[0].toUpperCase()}${message.slice(1)}.`;
}
