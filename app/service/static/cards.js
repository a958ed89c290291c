// How results and candidates look.
import { concept } from "./api.js";
import { element } from "./dom.js";

const CODES_SHOWN = 4;
const WORDS_SHOWN = 22;
const SETTLE_MS = 100;
const MEANINGS = {
  ambiguous: "Several concepts fit equally.",
  negated: "The phrase denies this concept.",
  no_match: "No concept is likely enough.",
};

export const percent = (confidence) => `${Math.floor(100 * confidence + 1e-9)}%`;
export const badge = (status) => element("span", `badge ${status}`, status.replace("_", " "));

export function verdict(result) {
  const { status, error, llm, parts } = result;
  const part = ({ text, negated, match }) =>
    element("li", "", `“${text}”: `, element("strong", "", match.name), ` ${match.id} `, negated && badge("negated"));
  return element(
    "div",
    "verdict",
    element("p", "", badge(status), " ", error ?? MEANINGS[status]),
    llm?.preferred_term && element("p", "", "The LLM’s term: ", element("strong", "", llm.preferred_term)),
    llm?.error && element("p", "", `The LLM failed: ${llm.error}`),
    parts && element("div", "", "The phrase holds several concepts:", element("ul", "parts", ...parts.map(part))),
  );
}

/** With `onPick`, each card has a numbered button. */
export function cards(candidates, chosenId, onPick) {
  return element("ol", "cards", ...candidates.map((each, at) => card(each, at, each.id === chosenId, onPick)));
}

function card(candidate, at, chosen, onPick) {
  const { id, cui, name, term, reason, confidence, semantic_types: types } = candidate;
  const rank = element(onPick ? "button" : "span", "rank", String(at + 1));
  if (onPick) {
    rank.ariaLabel = `${at + 1}: pick ${name}`;
    rank.onclick = () => onPick(at);
  }
  const meter = Object.assign(element("meter"), { value: confidence, ariaHidden: "true" });
  const facts = [id, cui !== id && cui, ...types.map((type) => type.name)].filter(Boolean).join(" · ");
  const body = element(
    "div",
    "grow",
    element("p", "", element("strong", "name", name), " ", element("span", "hint", facts)),
    element("p", "hint", term === name ? reason : `“${term}” · ${reason}`),
  );
  // Cards that the reviewer only passes ask for nothing.
  setTimeout(() => body.isConnected && describe(body, id), SETTLE_MS);
  const score = Object.assign(element("div", "score", percent(confidence), meter), { title: "Confidence" });
  return element("li", chosen ? "card chosen" : "card", rank, body, score);
}

function shortened(nodes, count) {
  if (nodes.length <= count + 1) return nodes;
  const more = element("button", "more", "more");
  more.onclick = () => {
    more.parentElement.tabIndex = -1;
    more.parentElement.focus();
    more.replaceWith(...nodes.slice(count));
  };
  return [...nodes.slice(0, count), more];
}

async function describe(body, id) {
  try {
    const { definitions, codes } = await concept(id);
    const chips = codes.map(({ source, code }) => element("code", "", `${source} ${code}`));
    const words = definitions[0]?.text.split(/(?<= )/);
    if (words) body.append(element("p", "definition", ...shortened(words, WORDS_SHOWN)));
    body.append(element("p", "codes", ...shortened(chips, CODES_SHOWN)));
  } catch (error) {
    body.append(element("p", "hint", `No definition or codes. ${error.message}`));
  }
}
