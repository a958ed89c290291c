// A review from start to finish: read, match, download, save synonyms, erase.
import { json, normalize, request } from "./api.js";
import { answer, synonyms } from "./decisions.js";
import { openDesk, setUpDesk } from "./desk.js";
import { $, action, counted, element, number, whileDisabled } from "./dom.js";
import * as store from "./store.js";

const BATCH = 200;
const LLM_BATCH = 20;
let info, limits, review;

const base64 = (blob) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(";base64,")[1] ?? "");
    reader.onerror = () => reject(new Error("The file cannot be read. Choose it again."));
    reader.readAsDataURL(blob);
  });

const megabytes = (bytes) => `${bytes / 2 ** 20} MiB`;

const confirmLoss = (stored, verb) =>
  confirm(`${verb} the review of “${stored.name}” and its ${counted(stored.decisions.size, "decision")}?`);

async function start() {
  const [file] = $("file").files;
  const blob = file ?? new Blob([$("pasted").value]);
  if (blob.size > limits.bytes) throw new Error(`The limit is ${megabytes(limits.bytes)}. Split the file.`);
  const upload = {
    content: await base64(blob),
    suffix: file?.name.match(/\.[a-z\d]{1,16}$/i)?.[0] ?? "",
    column: $("column").value.trim() || null,
    context_column: $("context-column").value.trim() || null,
    encoding: (file && $("encoding").value.trim()) || null,
  };
  const { entries, format } = await json("uploads/read", upload);
  const stored = await store.load();
  if (stored && !confirmLoss(stored, "Replace")) return false;
  await store.replace(stored?.id, {
    id: crypto.getRandomValues(new Uint32Array(4)).join("-"),
    name: file?.name ?? "Pasted list",
    format: file ? format : "xlsx",
    llm: $("llm").value,
    upload,
    entries,
  });
  $("new-form").reset();
  return true;
}

/** Shows the stored review, after matching whatever is left of it. */
async function resume() {
  const own = (review = await store.load());
  $("stored").hidden = !own;
  $("new").open = !own;
  $("desk").hidden = true;
  if (!own) return;
  await match(own);
  if (own !== review) return;
  $("matching").hidden = true;
  $("desk").hidden = false;
  $("title").textContent = own.name;
  $("format").value = own.format;
  $("one-sheet").hidden = !(own.upload.suffix && own.format === "xlsx");
  drawTally();
  openDesk(own, drawTally);
}

async function match(own) {
  const { id, entries, results } = own;
  const llm = info.llm ? own.llm : "off";
  const size = llm === "off" ? BATCH : Math.min(LLM_BATCH, info.limits.llm_phrases);
  $("resume").hidden = true;
  try {
    while (results.length < entries.length && own === review) {
      const done = results.length;
      $("matching").hidden = false;
      $("matched").textContent = `Matched ${number(done)} of ${counted(entries.length, "phrase")}`;
      $("progress").value = done / entries.length;
      const phrases = entries.slice(done, done + size).map(({ text, context }) => ({ text, context }));
      const batch = await normalize(phrases, { top_k: 5, llm });
      await store.putResults(id, done, batch);
      results.push(...batch);
    }
  } catch (error) {
    if (own !== review) return;
    $("resume").hidden = false;
    throw error;
  }
}

function drawTally() {
  const { decisions, entries } = review;
  const corrections = synonyms(review).length;
  $("tally").textContent = `${number(decisions.size)} of ${counted(entries.length, "phrase")} reviewed`;
  $("message").textContent = "";
  $("save-synonyms").hidden = !info.synonyms;
  $("save-synonyms").disabled = !corrections;
  $("save-synonyms").textContent = `Save ${counted(corrections, "synonym")}`;
}

/** Other tabs on the same review may have added decisions. */
async function withAllDecisions() {
  const stored = await store.load().catch(() => null);
  const others = stored?.id === review.id ? stored.decisions : [];
  return { ...review, decisions: new Map([...others, ...review.decisions]) };
}

async function download() {
  const { upload, results, decisions, llm, name } = await withAllDecisions();
  const format = $("format").value;
  const answers = results.map((result, at) => answer(result, decisions.get(at)));
  const response = await request("uploads/write", { ...upload, answers, format, options: { llm } });
  const href = URL.createObjectURL(await response.blob());
  const stem = name.slice(0, name.length - upload.suffix.length);
  Object.assign(element("a"), { href, download: `${stem}-cuilink.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function saveSynonyms() {
  const all = synonyms(review);
  if (!confirm(`Save ${counted(all.length, "synonym")}? Everyone who uses this service will get and see them.`)) return;
  for (let at = 0; at < all.length; at += info.limits.phrases) {
    await json("synonyms", { synonyms: all.slice(at, at + info.limits.phrases) });
  }
  $("message").textContent = `Saved ${counted(all.length, "synonym")}.`;
}

async function erase() {
  const stored = await store.load();
  if (stored && !confirmLoss(stored, "Erase")) return;
  await store.replace(stored?.id);
  location.reload();
}

/** Erasing needs neither the service nor a key. */
export async function setUpReview() {
  setUpDesk();
  $("new-form").onsubmit = action(async () => (await whileDisabled($("start"), start)) && resume());
  $("pasted").oninput = () => ($("file").value = "");
  $("resume").onclick = action(resume);
  $("download").onclick = action(() => whileDisabled($("download"), download));
  $("save-synonyms").onclick = action(saveSynonyms);
  $("erase").onclick = action(erase);
  store.onReplacedElsewhere(() => review && location.reload());
  $("stored").hidden = !(await store.load());
}

export async function openReview(serviceInfo) {
  [info, limits] = [serviceInfo, await json("uploads/limits")];
  $("limits").textContent =
    `CSV, TSV, xlsx, JSON Lines, parquet or text, up to ${megabytes(limits.bytes)}, ${counted(limits.rows, "row")} ` +
    `and ${counted(limits.phrases, "distinct phrase")}. The service keeps no copy; this browser does, until you erase it.`;
  await resume();
}
