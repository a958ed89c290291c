const KEY = "cuilink-key";
const RETRIES = 5;
const concepts = new Map();

export const events = new EventTarget();
export const setKey = (key) => sessionStorage.setItem(KEY, key);

/** A POST if there is a body, which is the only place for a phrase. */
export async function request(path, body, retries = RETRIES) {
  const key = sessionStorage.getItem(KEY);
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
    body: JSON.stringify(body),
  }).catch(() => {
    throw new Error("The service cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === 503 && retries) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * (Number(response.headers.get("Retry-After")) || 1)));
    return request(path, body, retries - 1);
  }
  if (response.status === 401) {
    sessionStorage.removeItem(KEY);
    events.dispatchEvent(new Event("locked"));
    throw new Error(key ? "The key was refused." : "");
  }
  const failure = await response.json().catch(() => ({}));
  throw new Error(failure.detail ?? `The service answered ${response.status}.`);
}

export const json = async (path, body) => (await request(path, body)).json();

export const normalize = async (phrases, options) => (await json("normalize", { phrases, ...options })).results;

export function concept(id) {
  if (!concepts.has(id)) {
    const asked = json(`concepts/${encodeURIComponent(id)}`);
    asked.catch(() => concepts.delete(id));
    concepts.set(id, asked);
  }
  return concepts.get(id);
}
