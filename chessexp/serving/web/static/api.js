// Asking the server. An aborted question never gives an answer.

import { facts } from "./dom.js";

/** A file is sent as its bytes, since only the server knows how PGN is encoded. */
export async function ask(endpoint, body, signal) {
  const isFile = body instanceof Blob;
  let response, answer;
  try {
    response = await fetch(`api/${endpoint}`, {
      method: "POST",
      headers: { "Content-Type": isFile ? "application/octet-stream" : "application/json" },
      body: isFile ? body : JSON.stringify(body),
      signal,
    });
    answer = await response.json();
  } catch {
    // The game is stored under this address, so only a server on the same port can go on with it.
    const command = `${facts.command} --port ${location.port || 80}`;
    throw new Error(`The server does not answer. Run \`${command}\`; the game is kept.`);
  }
  signal?.throwIfAborted();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
