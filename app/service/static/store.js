// The one review that this browser holds: its source, its results in batches, and a record for each decision.
const STORES = ["review", "results", "decisions"];
const otherTabs = new BroadcastChannel("cuilink");
let database;

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

async function transact(mode, work) {
  if (!database) {
    const opening = indexedDB.open("cuilink");
    opening.onupgradeneeded = () => STORES.forEach((name) => opening.result.createObjectStore(name));
    database = settled(opening);
  }
  const transaction = (await database).transaction(STORES, mode);
  const stores = Object.fromEntries(STORES.map((name) => [name, transaction.objectStore(name)]));
  const committed = new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(new Error(`The browser could not store the review (${transaction.error?.name}).`));
  });
  return (await Promise.all([work(stores), committed]))[0];
}

/** Writes only while the stored review is the one that this tab knows. */
function change(id, work) {
  return transact("readwrite", async (stores) => {
    const [stored] = await settled(stores.review.getAllKeys());
    if (stored !== id) throw new Error("Another tab has replaced or erased the review. Reload this page.");
    work(stores);
  });
}

export function load() {
  return transact("readonly", async ({ review, results, decisions }) => {
    const requests = [review.getAll(), results.getAll(), decisions.getAllKeys(), decisions.getAll()];
    const [[source], batches, places, made] = await Promise.all(requests.map(settled));
    return source && { ...source, results: batches.flat(), decisions: new Map(places.map((at, i) => [at, made[i]])) };
  });
}

/** Without a `source`, this erases. */
export async function replace(oldId, source) {
  await change(oldId, (stores) => {
    Object.values(stores).forEach((store) => store.clear());
    if (source) stores.review.put(source, source.id);
  });
  otherTabs.postMessage("replaced");
}

export const onReplacedElsewhere = (listener) => otherTabs.addEventListener("message", listener);

export const putResults = (id, start, batch) => change(id, ({ results }) => results.put(batch, start));

export const putDecision = (id, at, decision) =>
  change(id, ({ decisions }) => (decision ? decisions.put(decision, at) : decisions.delete(at)));
