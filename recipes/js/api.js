// Requests to the Tidegate that TIDEGATE_URL and TIDEGATE_TOKEN name.

/**
 * Throws unless the answer is a success. It is safe to start the program again after any error.
 * @type {(path: string, body: object) => Promise<any>}
 */
export async function post(path, body) {
  const answer = await fetch(`${process.env.TIDEGATE_URL}/v1/${path}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${process.env.TIDEGATE_TOKEN}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(60_000),
  });
  if (!answer.ok) throw new Error(`${path}: ${answer.status} ${await answer.text()}`);
  return answer.json();
}
