import { normalize } from "./api.js";
import { cards, verdict } from "./cards.js";
import { $, action } from "./dom.js";

const PAUSE_MS = 300;
let latest = 0;
let timer;

async function search(llm) {
  clearTimeout(timer);
  const own = ++latest;
  const phrase = $("phrase").value;
  const [result] = phrase.trim() ? await normalize([phrase], { top_k: 10, llm }) : [];
  if (own !== latest) return;
  $("search-result").replaceChildren(...(result ? [verdict(result), cards(result.candidates, result.match?.id)] : []));
}

export function setUpSearch() {
  $("search-form").onsubmit = action(() => search($("llm").value));
  $("phrase").oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(action(() => search("off")), PAUSE_MS); // Half-typed text never goes to the LLM.
  };
}
