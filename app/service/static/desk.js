// The queue of phrases and the one under review.
import { normalize } from "./api.js";
import { badge, cards, percent, verdict } from "./cards.js";
import { leastSureFirst, proposal, reviewOf, statusOf } from "./decisions.js";
import { $, action, counted, element, number, showError } from "./dom.js";
import { putDecision } from "./store.js";

const PAGE = 50;
const CONTEXT_SHOWN = 1000;
let review, order, position, onDecision;
let found = null; // The candidates of the reviewer's own search.
let unsaved = 0;

const place = () => order[position];
const result = () => review.results[place()];
const standing = () => review.decisions.get(place()) ?? proposal(result());

export function openDesk(opened, listener) {
  [review, onDecision] = [opened, listener];
  order = leastSureFirst(review.results);
  moveTo(order.findIndex((at) => !review.decisions.has(at)));
}

function moveTo(wanted) {
  position = Math.max(0, Math.min(wanted, order.length - 1));
  found = null;
  $("find").value = "";
  drawQueue();
  drawCurrent();
  $("queue").focus({ preventScroll: true });
}

function decide(decision, step) {
  const at = place();
  if (decision) review.decisions.set(at, decision);
  else review.decisions.delete(at);
  unsaved++;
  putDecision(review.id, at, decision).then(() => unsaved--, showError);
  onDecision();
  moveTo(position + step);
}

/** The reviewer's search, or else the phrase's candidates and the one that a search gave before. */
function choices() {
  const { match, searched } = standing();
  return found ?? [...result().candidates, ...(searched ? [match] : [])];
}

function pick(rank) {
  const picked = choices()[rank];
  if (!picked) return;
  const own = result().candidates.find(({ id }) => id === picked.id);
  decide({ match: own ?? picked, negated: standing().negated, searched: !own }, 1);
}

async function find() {
  const [text, asker] = [$("find").value, result()];
  const [reply] = await normalize([text], { top_k: 9 });
  if (asker !== result() || text !== $("find").value) return;
  found = text.trim() ? reply.candidates : null;
  drawCurrent();
  $("queue").focus({ preventScroll: true });
}

function drawQueue() {
  const first = position - (position % PAGE);
  const shown = order.slice(first, first + PAGE);
  $("queue").replaceChildren(...shown.map((at, offset) => row(at, first + offset)));
  $("queue").setAttribute("aria-activedescendant", `row-${position}`);
  $(`row-${position}`).scrollIntoView({ block: "nearest" });
  $("range").textContent = `${number(first + 1)}–${number(first + shown.length)} of ${number(order.length)}`;
  $("previous").disabled = first === 0;
  $("next").disabled = first + PAGE >= order.length;
}

function row(at, rank) {
  const [own, decision] = [review.results[at], review.decisions.get(at)];
  const { match, negated } = decision ?? proposal(own);
  const outcome = match ? `${negated ? "Not: " : ""}${match.name}` : "No concept";
  const flag = decision ? reviewOf(own, decision) : own.parts ? "several" : own.status;
  const item = element(
    "li",
    "",
    element("div", "grow", element("p", "", review.entries[at].text.trim() || "(blank)"), element("p", "hint", outcome)),
    flag !== "matched" && badge(flag),
    !decision && own.match && element("span", "score", percent(own.match.confidence)),
  );
  return Object.assign(item, {
    id: `row-${rank}`,
    role: "option",
    ariaSelected: String(rank === position),
    ariaPosInSet: rank + 1,
    ariaSetSize: order.length,
    onclick: () => moveTo(rank),
  });
}

function drawCurrent() {
  const { text, context, rows } = review.entries[place()];
  const decision = standing();
  const shortened = context?.length > CONTEXT_SHOWN ? `${context.slice(0, CONTEXT_SHOWN)}…` : context;
  $("current").replaceChildren(
    element("h2", "", text.trim() || "(blank)", " ", element("span", "hint", counted(rows, "row"))),
    shortened ? element("blockquote", "", shortened) : "",
    verdict(result()),
  );
  $("negate").ariaPressed = String(statusOf(decision) === "negated");
  $("negate").disabled = !decision.match;
  $("undo").disabled = !review.decisions.has(place());
  $("choices").replaceChildren(cards(choices(), decision.match?.id, pick));
  $("choices").scrollTop = 0;
}

const accept = () => decide(standing(), 1);
const reject = () => decide({ match: null, negated: false, searched: false }, 1);
const negate = () => standing().match && decide({ ...standing(), negated: !standing().negated }, 0);
const undo = () => decide(null, 0);
const by = (step) => () => moveTo(position + step);

const KEYS = {
  ArrowDown: by(1),
  ArrowUp: by(-1),
  j: by(1),
  k: by(-1),
  PageDown: by(PAGE),
  PageUp: by(-PAGE),
  Home: by(-Infinity),
  End: by(Infinity),
  Escape: by(0),
  Enter: accept,
  0: reject,
  n: negate,
  u: undo,
  "/": () => $("find").select(),
  ...Object.fromEntries([...Array(9).keys()].map((rank) => [rank + 1, () => pick(rank)])),
};

function onKey(event) {
  const { key, target } = event;
  const native = target.matches("input") ? key !== "Escape" : target.matches("button") && key === "Enter";
  if (native || event.ctrlKey || event.metaKey || event.altKey || !KEYS[key]) return;
  event.preventDefault();
  if (!event.repeat || !/^(Enter|\d)$/.test(key)) KEYS[key](); // A held key must not decide unseen rows.
}

export function setUpDesk() {
  const buttons = { accept, reject, negate, undo, previous: by(-PAGE), next: by(PAGE) };
  for (const [id, work] of Object.entries(buttons)) $(id).onclick = work;
  $("find-form").onsubmit = action(find);
  $("columns").tabIndex = -1;
  $("columns").onkeydown = onKey;
  addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
}
